#include "unwind/emulate/starts/candidates.h"

#include "unwind/emulate/engine/call.h"
#include "unwind/emulate/engine/callee.h"
#include "unwind/emulate/engine/graph.h"

#include <string.h>

enum {
    MARK_BRANCH_TARGET = 1,
    MARK_LITERAL = 2,
    MARK_CANDIDATE = 4,
};

struct sweep {
    const struct unspool_arch *arch;
    struct range range;
    uint8_t *marks; /* one for each byte of the range */
};

static void mark(const struct sweep *sweep, uint64_t address, unsigned size, unsigned what)
{
    for (uint64_t byte = address; byte - address < size && range_holds(sweep->range, byte); byte++)
        sweep->marks[byte - sweep->range.start] |= (uint8_t)what;
}

static void mark_literals(const struct sweep *sweep, uint64_t address, const struct instruction *instruction)
{
    uint64_t pc = 0;
    for (const struct operation *operation = instruction->operations;
         operation < instruction->operations + instruction->operation_count; operation++) {
        if (operation->kind == OPERATION_SET && operation->reg == REGISTER_TEMPORARY)
            pc = (uint64_t)operation->immediate;
        bool is_fixed = operation->base == REGISTER_NONE || (operation->base == REGISTER_TEMPORARY && pc);
        uint64_t literal =
            arch_wrap(sweep->arch, (operation->base == REGISTER_NONE ? 0 : pc) + (uint64_t)operation->immediate);
        if (operation->kind == OPERATION_LOAD && is_fixed && operation->index == REGISTER_NONE && literal > address)
            mark(sweep, literal, operation->size ? operation->size : sweep->arch->address_size, MARK_LITERAL);
    }
}

bool candidate_begins_frame(const struct unspool_arch *arch, const struct instruction *instruction)
{
    for (const struct operation *operation = instruction->operations;
         operation < instruction->operations + instruction->operation_count; operation++) {
        bool is_inward = arch->stack_grows_up ? operation->immediate > 0 : operation->immediate < 0;
        if (operation->kind == OPERATION_ADD &&
            ((operation->reg == arch->sp && operation->base == arch->sp && is_inward) ||
             (operation->base == arch->link && operation->reg < REGISTER_LIMIT)))
            return true;
        bool is_early_save = operation->base == arch->sp && is_inward && (arch->preserved & BIT(operation->reg));
        if (operation->kind == OPERATION_STORE && (operation->reg == arch->link || is_early_save))
            return true;
    }
    return false;
}

static bool may_not_go_on(struct run *run, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_NEXT || instruction->condition != CONDITION_ALWAYS)
        return instruction->traits & TRAIT_UNLIKELY;
    if (instruction->flow != FLOW_CALL)
        return instruction->flow != FLOW_SYSTEM_CALL || run->arch->link != REGISTER_NONE;
    /* These are the calls that a prologue makes. */
    struct code_point target = {instruction->target, instruction->target_mode};
    if (instruction->link != run->arch->link || (target.address == instruction_end(run->address, instruction) &&
                                                 run_only_reads_pc(run, target, instruction->link)))
        return false;
    return run_callee(run, value_constant(instruction->target), instruction->target_mode, instruction->link).kind !=
           CALLEE_HELPER;
}

static void sweep_range(struct run *run, const struct sweep *sweep, uint32_t mode)
{
    const struct unspool_arch *arch = sweep->arch;
    const struct instruction *instruction = &run->instruction;
    struct code_point at = {sweep->range.start, mode};
    bool is_boundary = true;
    bool has_frame = false;
    while (at.address < sweep->range.end && --run->emulator->fuel >= 0) {
        run->address = at.address;
        if ((sweep->marks[at.address - sweep->range.start] & MARK_LITERAL) ||
            code_decode(run->emulator->code, at, &run->instruction) != STATUS_OK) {
            at = (struct code_point){at.address + arch->instruction_alignment, mode};
            is_boundary = true;
            continue;
        }
        /* Data among the code hides where a function's predecessor ends, but not where its frame begins. */
        bool is_frame = arch->link != REGISTER_NONE && candidate_begins_frame(arch, instruction);
        bool is_padding = instruction->traits & TRAIT_PADDING;
        has_frame &= !is_boundary;
        if ((is_boundary && (!is_padding || at.address + instruction->length >= sweep->range.end)) ||
            (is_frame && !has_frame))
            mark(sweep, at.address, 1, MARK_CANDIDATE);
        has_frame |= is_frame;
        if (instruction->flow == FLOW_JUMP && instruction->condition != CONDITION_ALWAYS &&
            instruction->target - at.address > 2U * instruction->length)
            mark(sweep, instruction->target, 1, MARK_BRANCH_TARGET);
        if (arch->link != REGISTER_NONE)
            mark_literals(sweep, at.address, instruction);
        is_boundary = (is_boundary && is_padding) || may_not_go_on(run, instruction);
        struct code_point slot = {at.address + instruction->length, instruction->next_mode};
        at = (struct code_point){instruction_end(at.address, instruction), instruction->next_mode};
        /* A call that is only there to be read, as before PA-RISC's lazy resolver, has no slot of its own. */
        if (slot.address != at.address && instruction_is_call(instruction) && !has_frame &&
            code_decode(run->emulator->code, slot, &run->instruction) == STATUS_OK &&
            candidate_begins_frame(arch, instruction))
            mark(sweep, slot.address, 1, MARK_CANDIDATE);
    }
}

size_t candidates_find(struct emulator *emulator, struct range range, uint32_t mode, uint64_t *starts)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct run *run =
        run_create(emulator, RUN_CALLEE, &(struct function){.start = {range.start, mode}, .link = arch->link});
    if (!run)
        return 0;
    /* At this depth a callee is only checked for being a helper. */
    run->depth = 2;
    size_t size = (size_t)(range.end - range.start);
    struct sweep sweep = {arch, range, arena_take(emulator->scratch, size, 1)};
    size_t count = 0;
    if (sweep.marks) {
        memset(sweep.marks, 0, size);
        sweep_range(run, &sweep, mode);
        for (size_t i = size; i-- > 0 && count < CANDIDATE_LIMIT;)
            if (sweep.marks[i] == MARK_CANDIDATE)
                starts[count++] = range.start + i;
    }
    run_destroy(run);
    return count;
}
