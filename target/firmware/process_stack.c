/* Follows each active handler from its vector, through the calls that are on the stack, noting which registers and
 * slots may hold what `mrs psp` read. Conditions are not evaluated, so a value counts only if it points at a frame that
 * thread mode stacked, and no other does. A pointer to another task's frame is never considered. */
#include "target/firmware/process_stack.h"

#include "arch/arm/cortex_m.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "target/firmware/fault.h"
#include "unwind/code.h"

#include <string.h>

enum {
    FRAME_LIMIT = 64,
    SLOT_LIMIT = 8,
    PENDING_LIMIT = 256,
    STEP_LIMIT = 8192,
    SEEN_SIZE = 2 * STEP_LIMIT,
    WALKER_SIZE = 4 << 20,
};

/* The process or the main stack pointer, as it was on entry to the handler, plus an offset. */
struct pointer {
    enum {
        ORIGIN_NONE,
        ORIGIN_PSP,
        ORIGIN_SP
    } origin;
    int32_t offset;
};

struct path {
    uint32_t address;
    uint32_t mode;
    uint32_t frame; /* the one whose function this is in */
    uint32_t slot_count;
    struct pointer registers[CORTEX_M_PSP + 1];
    struct {
        int32_t place; /* from the entry SP */
        int32_t offset;
    } slots[SLOT_LIMIT];
};

struct search {
    struct code_reader code;
    struct unspool_frame frames[FRAME_LIMIT];
    struct unspool_registers registers[FRAME_LIMIT];
    unsigned frame_count;
    uint32_t entry_sp;
    struct path pending[PENDING_LIMIT];
    unsigned pending_count;
    uint64_t seen[SEEN_SIZE];
    uint32_t found; /* 0 until there is one */
    bool ambiguous;
};

static void consider(struct search *search, uint32_t psp)
{
    const struct unspool_memory *memory = search->code.memory;
    uint64_t pc, xpsr;
    bool on_main_stack = psp >= search->frames[0].sp && psp <= search->entry_sp;
    if (psp == search->found || psp % 4 != 0 || on_main_stack ||
        !memory_read_integer(memory, &arch_cortex_m, psp + 24, 4, &pc) ||
        !memory_read_integer(memory, &arch_cortex_m, psp + 28, 4, &xpsr) || pc % 2 != 0 ||
        xpsr & CORTEX_M_XPSR_EXCEPTION)
        return;
    /* A wild jump leaves a pc outside the code, or no Thumb bit, but then the link register is sound. */
    if (!(xpsr & CORTEX_M_XPSR_THUMB) || space_code_at(search->code.space, pc, NULL) != CODE_PRESENT)
        if (!memory_read_integer(memory, &arch_cortex_m, psp + 20, 4, &pc) ||
            space_code_at(search->code.space, pc, NULL) != CODE_PRESENT)
            return;
    search->ambiguous |= search->found != 0;
    search->found = psp;
}

static void collect(struct search *search, const struct path *path)
{
    const struct unspool_registers *registers = &search->registers[path->frame];
    for (unsigned reg = 0; reg < ARM_SP; reg++)
        if (path->registers[reg].origin == ORIGIN_PSP && registers_has(registers, reg))
            consider(search, (uint32_t)registers->value[reg] - (uint32_t)path->registers[reg].offset);
    for (unsigned i = 0; i < path->slot_count; i++) {
        uint64_t value;
        uint32_t address = search->entry_sp + (uint32_t)path->slots[i].place;
        if (address >= search->frames[0].sp &&
            memory_read_integer(search->code.memory, &arch_cortex_m, address, 4, &value))
            consider(search, (uint32_t)value - (uint32_t)path->slots[i].offset);
    }
}

static struct pointer held_by(const struct path *path, unsigned reg)
{
    return reg < COUNT_OF(path->registers) ? path->registers[reg] : (struct pointer){0};
}

/* Gives what the slot held. A store replaces that. */
static struct pointer access_slot(struct path *path, int32_t place, const struct pointer *stored)
{
    unsigned i = 0;
    while (i < path->slot_count && path->slots[i].place != place)
        i++;
    bool exists = i < path->slot_count;
    struct pointer held = exists ? (struct pointer){ORIGIN_PSP, path->slots[i].offset} : (struct pointer){0};
    if (stored && stored->origin == ORIGIN_PSP && i < SLOT_LIMIT) {
        path->slots[i].place = place;
        path->slots[i].offset = stored->offset;
        path->slot_count += !exists;
    } else if (stored && exists) {
        path->slots[i] = path->slots[--path->slot_count];
    }
    return held;
}

static void forget(struct path *path, uint64_t registers)
{
    FOR_EACH_BIT (reg, registers & (BIT(COUNT_OF(path->registers)) - 1))
        path->registers[reg] = (struct pointer){0};
}

static void apply(struct path *path, const struct operation *operation)
{
    struct pointer sum = held_by(path, operation->base), stored = held_by(path, operation->reg), result = {0};
    sum.offset = (int32_t)((uint32_t)sum.offset + (uint32_t)operation->immediate);
    if (sum.origin == ORIGIN_NONE || operation->index != REGISTER_NONE || operation->size % 4 != 0)
        sum = (struct pointer){0};
    bool stores = operation->kind == OPERATION_STORE || operation->kind == OPERATION_SCRIBBLE;
    if (operation->kind == OPERATION_ADD)
        result = sum;
    else if (sum.origin == ORIGIN_SP && (stores || operation->kind == OPERATION_LOAD))
        result = access_slot(path, sum.offset, stores ? &stored : NULL);
    if (operation->kind == OPERATION_CLOBBER)
        forget(path, (uint64_t)operation->immediate);
    else if (!stores && operation->reg < COUNT_OF(path->registers))
        path->registers[operation->reg] = result;
}

/* Queues a path unless it has been at that place in that state. */
static void go(struct search *search, struct path path, uint64_t address, uint32_t mode)
{
    path.address = (uint32_t)address;
    path.mode = mode;
    uint64_t hash = hash_bytes(0, &path, sizeof path);
    uint64_t *seen = &search->seen[hash_u64(hash) % SEEN_SIZE];
    if (*seen != hash && search->pending_count < PENDING_LIMIT)
        search->pending[search->pending_count++] = path;
    *seen = hash;
}

static void step(struct search *search, struct path path)
{
    const struct unspool_frame *frame = &search->frames[path.frame];
    struct instruction instruction;
    if (frame->exact_pc && frame->pc == path.address)
        collect(search, &path);
    if (code_decode(&search->code, (struct code_point){path.address, path.mode}, &instruction) != STATUS_OK)
        return;
    uint64_t next = path.address + instruction.length;
    if (instruction.condition != CONDITION_ALWAYS)
        go(search, path, next, instruction.next_mode);
    for (unsigned i = 0; i < instruction.operation_count; i++)
        apply(&path, &instruction.operations[i]);
    if (instruction_is_call(&instruction) && !frame->exact_pc && frame->pc == next) {
        collect(search, &path);
        path.frame--;
        if (instruction.flow == FLOW_CALL)
            go(search, path, instruction.target, instruction.target_mode);
    } else if (instruction_is_call(&instruction)) {
        forget(&path, ~(arch_cortex_m.preserved | arch_cortex_m.ambient | BIT(ARM_SP)));
        go(search, path, next, instruction.next_mode);
    } else if (instruction.flow == FLOW_JUMP) {
        go(search, path, instruction.target, instruction.target_mode);
    } else if (instruction.flow == FLOW_NEXT) {
        go(search, path, next, instruction.next_mode);
    }
}

static bool read_vector(struct search *search, uint64_t table, unsigned exception, uint64_t *handler)
{
    struct unspool_memory constants = code_as_memory(&search->code);
    return memory_read_integer(&constants, &arch_cortex_m, table + 4 * exception, 4, handler) && *handler & 1;
}

/* Without VTOR, the table is taken to open the firmware, as it does at reset. */
static void search_handler(struct search *search, const struct target *target, unsigned exception, unsigned outermost)
{
    struct unspool_module *module = space_module_at(target_space(target), search->frames[outermost].lookup_pc);
    uint64_t table = firmware_status(target, CORTEX_M_VTOR), handler;
    if (!table && module && module_layout(module)->segment_count)
        table = module_layout(module)->segments[0].range.start;
    if (!search->frames[outermost].has_cfa || !read_vector(search, table, exception, &handler))
        return;
    search->entry_sp = (uint32_t)search->frames[outermost].cfa;
    search->pending_count = 0;
    go(search,
       (struct path){.frame = outermost, .registers = {[ARM_SP] = {ORIGIN_SP, 0}, [CORTEX_M_PSP] = {ORIGIN_PSP, 0}}},
       handler - 1, ARM_MODE_THUMB);
    for (unsigned steps = 0; steps < STEP_LIMIT && search->pending_count > 0; steps++)
        step(search, search->pending[--search->pending_count]);
}

/* True if the walk ends inside a handler. If it finds psp by itself, the source must know of that stack too. */
static bool walk_handlers(struct search *search, const struct target *target, struct unspool_registers *registers)
{
    AUTO_FREE void *memory = malloc(WALKER_SIZE);
    struct unspool_walker *walker = unspool_walker_create(memory, WALKER_SIZE);
    if (!walker)
        return false;
    unsigned exception = 0;
    unspool_walk_begin(walker, target_space(target), registers,
                       &(struct unspool_walk_options){.max_frames = FRAME_LIMIT});
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame); search->frame_count++) {
        const struct unspool_registers *recovered = unspool_walk_registers(walker);
        search->frames[search->frame_count] = frame;
        search->registers[search->frame_count] = *recovered;
        if (frame.exact_pc)
            exception = cortex_m_exception(recovered);
        if (registers_has(recovered, CORTEX_M_PSP))
            registers_set(registers, CORTEX_M_PSP, recovered->value[CORTEX_M_PSP]);
    }
    return exception != 0 && unspool_walk_end(walker, NULL) == UNSPOOL_END_NO_METHOD;
}

void process_stack_recover(struct target *target, struct unspool_registers *registers)
{
    AUTO_FREE struct search *search = calloc(1, sizeof *search);
    if (!search || !cortex_m_exception(registers) || !walk_handlers(search, target, registers))
        return;
    code_reader_begin(&search->code, target_space(target), space_memory(target_space(target)));
    unsigned exception = 0;
    for (unsigned i = 0; i < search->frame_count; i++) {
        if (search->frames[i].exact_pc)
            exception = cortex_m_exception(&search->registers[i]);
        if (i + 1 == search->frame_count || search->frames[i + 1].exact_pc)
            search_handler(search, target, exception, i);
    }
    if (search->found && !search->ambiguous)
        registers_set(registers, CORTEX_M_PSP, search->found);
}
