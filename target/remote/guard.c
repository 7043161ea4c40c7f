/* On bare metal only the ELF's segments, the stacks, a kernel's objects, code that the walk has reached and --readable
 * are ever read. */
#include "target/remote/remote.h"

#include "arch/xtensa/xtensa.h"
#include "base/cursor.h"

#include <elf.h>
#include <stdlib.h>

enum {
    STACK_REACH = 64 << 10,       /* above a stack pointer, when nothing says where its stack ends */
    LARGEST_MAIN_STACK = 1 << 20, /* a stack pointer further below the top is on some other stack */
    CODE_REACH = 4096,            /* from reached code: its function, and its literal pools */
    REACHED_LIMIT = 4096,
    WIDEST_DATA = 8,
    LARGEST_RAM = 256 << 20, /* a memory map that claims more in one piece says nothing */
    RAM_BLOCK = 256,         /* RAM starts and ends at a multiple of this */
    BANK_SIZE = 16 << 20,
};

/* The M profile's fixed map, in which these can hold neither code nor a stack. */
static const struct range cortex_m_devices[] = {{0x40000000, 0x60000000}, {0xa0000000, 0x100000000}};

static const struct range xtensa_roms = {0x40000000, 0x40070000};

/* What the usual linker scripts call the initial stack pointer. */
static const char *const stack_top_names[] = {"_estack",   "__StackTop",   "__stack_top", "_stack_top",
                                              "stack_top", "_stack_start", "__stack"};

static bool add_range(struct remote *remote, rsp_ranges *ranges, struct range range)
{
    return ARRAY_ADD(ranges, range) || target_fail(remote->target, "out of memory");
}

static const struct range *find_range(const rsp_ranges *ranges, uint64_t address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (range_holds(ranges->items[i], address))
            return &ranges->items[i];
    return NULL;
}

/* `range`, up to the first device. */
static struct range short_of_devices(const struct remote *remote, struct range range)
{
    for (size_t i = 0; remote->arch->bare_metal_only && i < COUNT_OF(cortex_m_devices); i++)
        if (range.start < cortex_m_devices[i].end)
            range.end = MIN(range.end, MAX(range.start, cortex_m_devices[i].start));
    return range;
}

/* A Cortex-M's vector table, at the start of its image, begins with it. */
static uint64_t find_stack_top(const struct remote *remote, const struct image_segment *lowest)
{
    struct image_symbol symbol;
    for (size_t i = 0; i < COUNT_OF(stack_top_names); i++)
        if (image_symbol_named(remote->exe, stack_top_names[i], &symbol))
            return symbol.value;
    struct span bytes =
        lowest && remote->arch->bare_metal_only ? image_segment_bytes(remote->exe, lowest) : (struct span){0};
    return bytes.size >= 4 && lowest->offset != 0 ? bytes_load(bytes.data, 4, remote->arch->big_endian) : 0;
}

static bool add_segments(struct remote *remote)
{
    struct remote_guard *guard = &remote->guard;
    size_t count;
    const struct image_segment *segments = image_segments(remote->exe, &count), *lowest = NULL;
    for (const struct image_segment *segment = segments; segment < segments + count; segment++)
        if (segment->type == PT_LOAD && segment->file_size > 0 &&
            (!lowest || segment->load_address < lowest->load_address))
            lowest = segment;
    guard->stack_top = find_stack_top(remote, lowest);
    uint64_t bias = remote_program_bias(remote);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = segments[i].address + bias;
        if (segments[i].type == PT_LOAD &&
            !add_range(remote, &guard->safe, (struct range){start, start + segments[i].memory_size}))
            return false;
    }
    return true;
}

bool remote_guard_begin(struct remote *remote)
{
    struct remote_guard *guard = &remote->guard;
    remote_guard_free(guard);
    /* OpenOCD calls everything RAM that is not flash. */
    if (remote->probe == PROBE_OPENOCD || rsp_list_ram(&remote->client, &guard->ram) != STATUS_OK)
        guard->ram.count = 0;
    for (size_t i = 0; i < remote->request->readable.count; i++)
        if (!add_range(remote, &guard->safe, remote->request->readable.items[i]))
            return false;
    for (size_t i = guard->ram.count; i-- > 0;)
        if (guard->ram.items[i].end - guard->ram.items[i].start >= LARGEST_RAM)
            guard->ram.items[i] = guard->ram.items[--guard->ram.count];
    bool ok = !remote->exe || add_segments(remote);
    guard->fixed_count = guard->safe.count;
    return ok;
}

static bool may_be_ram(const struct remote *remote, uint64_t address)
{
    const struct remote_guard *guard = &remote->guard;
    if (guard->ram.count > 0)
        return find_range(&guard->ram, address);
    return firmware_may_be_ram(&remote->firmware, address) ||
           (guard->stack_top && (guard->stack_top - 1) / BANK_SIZE == address / BANK_SIZE);
}

/* A damaged stack pointer can point anywhere. Only a Cortex-M's devices are in known places, so on another CPU a
 * stack has to lie near something in the ELF file. Beyond 4 GB it is a kernel's, at a virtual address. */
static bool add_stack(struct remote *remote, uint64_t sp)
{
    struct remote_guard *guard = &remote->guard;
    if (sp == 0)
        return true;
    if (arch_windows(remote->arch) && sp > WINDOW_SPILL_SIZE)
        sp -= WINDOW_SPILL_SIZE;
    if (sp <= guard->stack_top && guard->stack_top - sp <= LARGEST_MAIN_STACK)
        return add_range(remote, &guard->safe, short_of_devices(remote, (struct range){sp, guard->stack_top}));
    const struct range *ram = find_range(&guard->ram, sp);
    bool needs_evidence = guard->ram.count > 0 || (remote->exe && sp <= UINT32_MAX && !remote->arch->bare_metal_only);
    if (needs_evidence && !may_be_ram(remote, sp))
        return true;
    return add_range(remote, &guard->stacks,
                     short_of_devices(remote, (struct range){sp, MIN(sp + STACK_REACH, ram ? ram->end : UINT64_MAX)}));
}

static void add_lead(struct remote *remote, uint64_t address)
{
    /* Running out of memory only leaves the guard stricter. */
    if (!map_put(&remote->guard.leads, address / CODE_REACH, remote))
        return;
}

static bool is_in_bank_of_pc(const struct remote *remote, uint64_t address)
{
    for (unsigned core = 0; core < remote->core_count; core++)
        if (remote->guard.pcs[core] / BANK_SIZE == address / BANK_SIZE)
            return true;
    return false;
}

/* A Cortex-M's return addresses are odd, and its devices are in known places. Elsewhere a damaged one could be any
 * device's address, so it counts only beside memory that is known. */
void remote_guard_note_word(struct remote *remote, uint64_t word)
{
    bool is_xtensa = remote->arch == &arch_xtensa || remote->arch == &arch_xtensa_call0;
    bool is_near_memory = firmware_may_be_ram(&remote->firmware, word) || find_range(&remote->guard.ram, word) ||
                          is_in_bank_of_pc(remote, word) || (is_xtensa && range_holds(xtensa_roms, word));
    if (remote->arch->bare_metal_only ? word & 1 : is_near_memory)
        add_lead(remote, word);
}

static bool add_thread(struct remote *remote, const struct unspool_registers *registers)
{
    static const char *const stack_pointers[] = {"sp", "msp", "psp", "msp_s", "psp_s", "msp_ns", "psp_ns"};
    const struct unspool_arch *arch = remote->arch;
    for (size_t i = 0; i < COUNT_OF(stack_pointers); i++) {
        int number = unspool_register_number(arch, stack_pointers[i]);
        if (number >= 0 && registers_has(registers, (unsigned)number) && !add_stack(remote, registers->value[number]))
            return false;
    }
    FOR_EACH_BIT (number, registers->known)
        if (number == arch->pc || number == arch->link || number == arch->trap_return_address)
            remote_guard_note_word(remote, registers->value[number] | arch->bare_metal_only);
    return true;
}

bool remote_guard_follow_threads(struct remote *remote)
{
    const struct bridges *bridges = &remote->firmware.bridges;
    remote->guard.safe.count = remote->guard.fixed_count;
    remote->guard.stacks.count = 0;
    for (unsigned core = 0; core < remote->core_count; core++)
        remote->guard.pcs[core] = remote->cores[core].thread->snapshot->registers.value[remote->arch->pc];
    for (const struct thread *thread = remote->target->processes->threads; thread; thread = thread->next)
        if (!add_thread(remote, &thread->snapshot->registers))
            return false;
    for (unsigned i = 0; i < bridges->count; i++)
        if (!add_thread(remote, &bridges->items[i].interrupted))
            return false;
    return true;
}

static bool is_near_reached_code(const struct remote_guard *guard, uint64_t address)
{
    for (size_t i = 0; i < guard->reached.count; i++)
        if (address + CODE_REACH >= guard->reached.items[i].start && address < guard->reached.items[i].end + CODE_REACH)
            return true;
    return false;
}

/* The walk reads data by the word and code in longer runs. So a saved register that points at a device is not
 * followed, as a frame pointer would be, and only a return address leads to new code. */
static bool reaches_code(struct remote_guard *guard, struct range read)
{
    if (is_near_reached_code(guard, read.start))
        return true;
    bool has_lead = map_get(&guard->leads, read.start / CODE_REACH) || map_get(&guard->leads, read.end / CODE_REACH);
    return has_lead && read.end - read.start > WIDEST_DATA && guard->reached.count < REACHED_LIMIT &&
           ARRAY_ADD(&guard->reached, read);
}

struct range remote_guard_allow(struct remote *remote, uint64_t address, size_t size)
{
    struct remote_guard *guard = &remote->guard;
    const struct range *found = find_range(&guard->safe, address);
    if (found)
        return *found;
    struct range read = short_of_devices(remote, (struct range){address, address + size});
    found = find_range(&guard->stacks, address);
    if ((found || remote->firmware.follows_pointers) && read.end > read.start && may_be_ram(remote, address))
        return (struct range){address - address % RAM_BLOCK, address - address % RAM_BLOCK + RAM_BLOCK};
    if (found)
        return (struct range){address, MIN(read.end, found->end)};
    return read.end > read.start && reaches_code(guard, read) ? read : (struct range){0};
}

void remote_guard_free(struct remote_guard *guard)
{
    free(guard->safe.items);
    free(guard->stacks.items);
    free(guard->ram.items);
    free(guard->reached.items);
    map_free(&guard->leads);
    *guard = (struct remote_guard){0};
}
