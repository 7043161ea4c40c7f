#include "target/debug/scratch.h"

#include "base/cursor.h"
#include "target/debug/inject.h"
#include "target/debug/shadow_stack.h"
#include "target/inspect.h"
#include "target/linux/proc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SCRATCH_SIZE = 64 << 10,
    SCRATCH_PAGE_LIMIT = 64,
    SLOT_SIZE = 32,
    REACH = 1 << 30, /* leaves half of a 32-bit displacement for the module's own size */
    LOWEST_ADDRESS = 1 << 20,
};

/* A call or return that we emulated would leave a shadow stack out of step. */
static bool may_emulate(const struct process *process, const struct instruction *instruction)
{
    struct thread *thread = process_stopped_thread(process);
    bool uses_call_stack =
        instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT || instruction->flow == FLOW_RETURN;
    return (instruction->traits & TRAIT_COMPLETE) && (!uses_call_stack || (thread && !thread_has_shadow_stack(thread)));
}

const struct displaced_instruction *displaced_decode(struct process *process, struct trap *trap, struct code_point at)
{
    const struct unspool_arch *arch = process->cpu.arch;
    if (!trap->displaced)
        trap->displaced = calloc(1, sizeof *trap->displaced);
    struct displaced_instruction *displaced = trap->displaced;
    if (!displaced || displaced->current)
        return displaced;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code = {bytes, process_read(process, at.address, bytes, sizeof bytes)};
    at.mode &= MODE_DECODER_MASK;
    if (arch->decode(arch, code, at, &displaced->instruction) != STATUS_OK)
        return NULL;
    if (memcmp(displaced->bytes, bytes, displaced->instruction.length) != 0)
        displaced->slot = 0;
    memcpy(displaced->bytes, bytes, displaced->instruction.length);
    displaced->may_emulate = may_emulate(process, &displaced->instruction);
    displaced->current = true;
    return displaced;
}

static bool is_movable(const struct instruction *instruction, struct code_point at)
{
    return instruction->flow == FLOW_NEXT && instruction->next_mode == (at.mode & MODE_DECODER_MASK) &&
           !(at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)) &&
           !(instruction->traits & (TRAIT_LOAD_LINKED | TRAIT_STORE_CONDITIONAL)) &&
           (!(instruction->traits & TRAIT_USES_PC) || instruction->displacement_offset != 0);
}

/* The top of the nearest hole below `address`: the heap grows up, so it will not run into that. */
static uint64_t free_address_below(const struct thread *thread, uint64_t address)
{
    struct proc_maps maps = {0};
    uint64_t found = 0;
    uint64_t floor = LOWEST_ADDRESS;
    bool read = proc_read_maps(lwp(thread), &maps);
    for (size_t i = 0; read && i < maps.mappings.count && maps.mappings.items[i].start <= address; i++) {
        const struct unspool_mapping *mapping = &maps.mappings.items[i];
        if (mapping->start >= floor + 2 * (uint64_t)SCRATCH_SIZE)
            found = (mapping->start - SCRATCH_SIZE) & ~(uint64_t)(SCRATCH_SIZE - 1);
        floor = MAX(floor, mapping->end);
    }
    proc_maps_free(&maps);
    return found;
}

static bool serves(const struct scratch_page *page, uint64_t address, bool must_be_near)
{
    return page->used < SCRATCH_SIZE && (!must_be_near || page->address - address + REACH < 2 * (uint64_t)REACH);
}

static struct scratch_page *find_page(struct thread *thread, uint64_t address, bool must_be_near)
{
    struct trap_table *table = traps_of(thread->process);
    for (size_t i = 0; i < table->scratch.count; i++)
        if (serves(&table->scratch.items[i], address, must_be_near))
            return &table->scratch.items[i];
    if (table->scratch_refused || table->scratch.count == SCRATCH_PAGE_LIMIT)
        return NULL;
    struct scratch_page *page = ARRAY_PUSH(&table->scratch);
    if (!page)
        return NULL;
    if (!thread_map_memory(thread, free_address_below(thread, address), SCRATCH_SIZE, PROT_READ | PROT_EXEC,
                           &page->address)) {
        table->scratch.count--;
        page = NULL;
    }
    table->scratch_refused = !page || !serves(page, address, must_be_near);
    return table->scratch_refused ? NULL : page;
}

static bool adjust_displacement(uint8_t *field, bool big_endian, int64_t distance)
{
    int64_t displacement = sign_extend(bytes_load(field, 4, big_endian), 32) + distance;
    bytes_store(field, 4, big_endian, (uint64_t)displacement);
    return displacement == (int32_t)displacement;
}

/* Without a hardware step, only a trap can stop a thread just after the instruction. */
static struct host_code way_back(const struct target_cpu *cpu, uint64_t from, struct code_point to, bool *jumps)
{
    struct host_code code;
    *jumps = cpu->hardware_step && host_encode_jump(cpu, from, to, &code);
    if (!*jumps) {
        struct span trap = cpu->arch->breakpoint(cpu->arch, 0, to.mode);
        memcpy(code.bytes, trap.data, trap.size);
        code.size = trap.size;
    }
    return code;
}

bool displaced_copy(struct thread *thread, struct trap *trap, struct code_point at)
{
    const struct process *process = thread->process;
    struct displaced_instruction *displaced = trap->displaced;
    const struct instruction *instruction = &displaced->instruction;
    if (!is_movable(instruction, at))
        return false;
    if (displaced->slot != 0)
        return true;
    bool relative = instruction->traits & TRAIT_USES_PC;
    struct scratch_page *page = find_page(thread, at.address, relative);
    if (!page)
        return false;
    uint64_t slot = page->address + page->used;
    uint8_t code[INSTRUCTION_MAX_LENGTH + HOST_CODE_LIMIT];
    memcpy(code, displaced->bytes, instruction->length);
    if (relative && !adjust_displacement(code + instruction->displacement_offset, process->cpu.arch->big_endian,
                                         (int64_t)(at.address - slot)))
        return false;
    struct code_point next = {at.address + instruction->length, instruction->next_mode};
    struct host_code tail = way_back(&process->cpu, slot + instruction->length, next, &displaced->jumps_back);
    memcpy(code + instruction->length, tail.bytes, tail.size);
    size_t size = instruction->length + tail.size;
    if (size > SLOT_SIZE || !tracee_memory_write(&traps_of(process)->memory, slot, code, size))
        return false;
    page->used += SLOT_SIZE;
    displaced->slot = slot;
    return true;
}

bool scratch_reserve(struct thread *thread, int protection, uint64_t *address)
{
    uint64_t mapped;
    if (!thread_map_memory(thread, 0, SCRATCH_SIZE, protection, &mapped))
        return false;
    *address = mapped;
    (void)!ARRAY_ADD(&traps_of(thread->process)->scratch,
                     (struct scratch_page){.address = mapped, .used = SCRATCH_SIZE});
    return true;
}

void scratch_unmap(struct process *process)
{
    struct trap_table *table = traps_of(process);
    for (struct thread *thread = process->threads; thread && table->scratch.count > 0; thread = thread->next)
        while (table->scratch.count > 0 && thread->state == THREAD_STOPPED &&
               thread_unmap_memory(thread, table->scratch.items[table->scratch.count - 1].address, SCRATCH_SIZE))
            table->scratch.count--;
}
