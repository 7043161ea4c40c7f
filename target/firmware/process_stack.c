/* Follows each active handler from its vector, through the calls that are on the stack, noting which registers and
 * slots may hold what `mrs psp` read. Conditions are not evaluated, so a value counts only if it points at a frame that
 * thread mode stacked, and no other does. A pointer to another task's frame is never considered. */
#include "target/firmware/process_stack.h"

#include "arch/arm/cortex_m.h"
#include "base/cleanup.h"
#include "base/map.h"
#include "target/files/executable.h"
#include "unwind/code.h"

#include <string.h>

enum {
    SLOT_LIMIT = 8,
    PENDING_LIMIT = 256,
    STEP_LIMIT = 8192,
    SEEN_SIZE = 2 * STEP_LIMIT,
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
    uint32_t has_pushed_link;
    uint32_t written; /* registers */
    struct pointer registers[CORTEX_M_PSP + 1];
    struct {
        int32_t place; /* from the entry SP */
        int32_t offset;
    } slots[SLOT_LIMIT];
};

struct search {
    struct code_reader code;
    const struct survey_frame *frames;
    uint32_t entry_sp;
    bool seeks_entry; /* the path is followed only as far as the handler's own frame */
    struct handler_entry entry;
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
    bool on_main_stack = psp >= search->frames[0].frame.sp && psp <= search->entry_sp;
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

static void note_entry(struct search *search, const struct path *path)
{
    struct pointer sp = path->registers[ARM_SP];
    uint32_t at_entry =
        sp.origin == ORIGIN_SP ? (uint32_t)search->frames[path->frame].frame.sp - (uint32_t)sp.offset : 0;
    bool is_first = !TAKE(search->entry.is_reached, true);
    search->entry.sp = is_first || search->entry.sp == at_entry ? at_entry : 0;
    search->entry.has_lost_link |= !path->has_pushed_link && (path->written & BIT(ARM_LR));
    search->entry.written |= path->written;
}

static void collect(struct search *search, const struct path *path)
{
    const struct unspool_registers *registers = &search->frames[path->frame].registers;
    for (unsigned reg = 0; reg < ARM_SP; reg++)
        if (path->registers[reg].origin == ORIGIN_PSP && registers_has(registers, reg))
            consider(search, (uint32_t)registers->value[reg] - (uint32_t)path->registers[reg].offset);
    for (unsigned i = 0; i < path->slot_count; i++) {
        uint64_t value;
        uint32_t address = search->entry_sp + (uint32_t)path->slots[i].place;
        if (address >= search->frames[0].frame.sp &&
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
    path->has_pushed_link |=
        stores && operation->reg == ARM_LR && sum.origin == ORIGIN_SP && !(path->written & BIT(ARM_LR));
    path->written |= (uint32_t)(operation->kind == OPERATION_CLOBBER ? (uint64_t)operation->immediate
                                : stores                             ? 0
                                                                     : BIT(operation->reg));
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
    const struct unspool_frame *frame = &search->frames[path.frame].frame;
    struct instruction instruction;
    if (frame->exact_pc && frame->pc == path.address)
        (search->seeks_entry ? note_entry : collect)(search, &path);
    if (code_decode(&search->code, (struct code_point){path.address, path.mode}, &instruction) != STATUS_OK)
        return;
    uint64_t next = path.address + instruction.length;
    if (instruction.condition != CONDITION_ALWAYS)
        go(search, path, next, instruction.next_mode);
    for (unsigned i = 0; i < instruction.operation_count; i++)
        apply(&path, &instruction.operations[i]);
    bool is_frames_call = instruction_is_call(&instruction) && !frame->exact_pc && frame->pc == next;
    if (is_frames_call && search->seeks_entry) {
        note_entry(search, &path);
    } else if (is_frames_call) {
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

static void follow_handler(struct search *search, const struct firmware *firmware, unsigned outermost)
{
    uint64_t handler = handler_of_exception(firmware, search->frames[outermost].exception);
    search->pending_count = 0;
    if (handler)
        go(search,
           (struct path){.frame = outermost,
                         .registers = {[ARM_SP] = {ORIGIN_SP, 0}, [CORTEX_M_PSP] = {ORIGIN_PSP, 0}}},
           handler - 1, ARM_MODE_THUMB);
    for (unsigned steps = 0; steps < STEP_LIMIT && search->pending_count > 0; steps++)
        step(search, search->pending[--search->pending_count]);
}

static struct search *begin(const struct firmware *firmware, const struct survey *survey)
{
    struct search *search = calloc(1, sizeof *search);
    if (search) {
        search->frames = survey->frames.items;
        code_reader_begin(&search->code, target_space(firmware->target), space_memory(target_space(firmware->target)));
    }
    return search;
}

/* Without VTOR, the table is taken to open the firmware, as it does at reset. */
uint64_t handler_of_exception(const struct firmware *firmware, unsigned exception)
{
    struct code_reader code;
    code_reader_begin(&code, target_space(firmware->target), space_memory(target_space(firmware->target)));
    struct unspool_memory constants = code_as_memory(&code);
    uint64_t table = firmware_status(firmware, CORTEX_M_VTOR), handler;
    if (!table && firmware->exe)
        table = executable_start(firmware->exe, true) + firmware->bias;
    return memory_read_integer(&constants, &arch_cortex_m, table + 4 * exception, 4, &handler) && handler & 1 ? handler
                                                                                                              : 0;
}

struct handler_entry handler_entry_of(const struct firmware *firmware, const struct survey *survey, size_t frame)
{
    AUTO_FREE struct search *search = begin(firmware, survey);
    if (!search)
        return (struct handler_entry){0};
    search->seeks_entry = true;
    follow_handler(search, firmware, (unsigned)frame);
    return search->entry;
}

bool switches_process_stacks(const struct firmware *firmware)
{
    struct code_reader code;
    code_reader_begin(&code, target_space(firmware->target), space_memory(target_space(firmware->target)));
    struct code_point at = arch_code_pointer(&arch_cortex_m, handler_of_exception(firmware, CORTEX_M_PENDSV), 0);
    struct instruction next;
    for (unsigned count = 0; at.address && count < PENDING_LIMIT && code_decode(&code, at, &next) == STATUS_OK;
         count++) {
        if (next.operation_count > 0 && next.operations[0].reg == CORTEX_M_PSP)
            return true;
        bool always = next.condition == CONDITION_ALWAYS;
        if (always && (next.flow == FLOW_RETURN || next.flow == FLOW_JUMP_INDIRECT))
            break;
        at = always && next.flow == FLOW_JUMP ? (struct code_point){next.target, next.target_mode}
                                              : (struct code_point){at.address + next.length, next.next_mode};
    }
    return false;
}

uint64_t process_stack_in_handlers(const struct firmware *firmware, const struct survey *survey)
{
    AUTO_FREE struct search *search = begin(firmware, survey);
    for (unsigned i = 0; search && i < survey->frames.count; i++) {
        const struct unspool_frame *frame = &search->frames[i].frame;
        if (i + 1 < survey->frames.count && !search->frames[i + 1].frame.exact_pc)
            continue;
        search->entry_sp = (uint32_t)(frame->has_cfa ? frame->cfa : handler_entry_of(firmware, survey, i).sp);
        if (search->entry_sp)
            follow_handler(search, firmware, i);
    }
    return search && !search->ambiguous ? search->found : 0;
}
