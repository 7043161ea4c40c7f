#include "unwind/emulate/engine/forward.h"

#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/call.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/operate.h"

enum {
    GUESSED_CASE_LIMIT = 256,
};

/* A return address stands for its call in progress: whether that returns, and what it pops, is still to come. */
static bool resume_call(struct run *run, struct code_point after)
{
    struct instruction *call = &run->instruction;
    struct code_point start;
    if (code_call_before(run->emulator->code, after, &start, call) != STATUS_OK)
        return false;
    run->address = start.address;
    struct value *sp = &run->state.registers[run->arch->sp];
    *sp = run_plus(run, *sp, (uint64_t)-run_pushed(run));
    struct value return_address = {0};
    for (unsigned i = 0; i < call->operation_count; i++)
        if (call->operations[i].kind == OPERATION_SET &&
            arch_code_pointer(run->arch, (uint64_t)call->operations[i].immediate, after.mode).address == after.address)
            return_address = run_constant(run, (uint64_t)call->operations[i].immediate);
    if (call->link == REGISTER_NONE)
        run_store(run, *sp, run->arch->address_size, return_address);
    else
        run_set_register(run, call->link, return_address);
    struct value target = call->flow == FLOW_CALL ? value_constant(call->target) : (struct value){0};
    const struct operation *first = &call->operations[0];
    if (call->flow != FLOW_CALL && first->kind == OPERATION_LOAD && first->base == REGISTER_NONE &&
        first->index == REGISTER_NONE)
        target = run_load(run, value_constant((uint64_t)first->immediate), run->arch->address_size, false);
    run_call(run, target, call->target_mode, call->link, after);
    return true;
}

/* A predicated instruction at the pc is decided by the thread's real flags. */
static uint8_t known_predicate(struct run *run, struct code_point at)
{
    const struct instruction *instruction = &run->instruction;
    if (!(at.mode & MODE_CONDITION_KNOWN) || !run_decode(run, at, &run->instruction) ||
        !(instruction->traits & TRAIT_PREDICATED) || instruction->condition == CONDITION_ALWAYS)
        return CONDITION_ALWAYS;
    return (uint8_t)(instruction->condition ^
                     !run->arch->condition_holds(instruction->condition, at.mode >> MODE_CONDITION_SHIFT & 15));
}

static bool has_length(struct run *run, struct code_point after, unsigned distance, unsigned length)
{
    return run_decode(run, (struct code_point){after.address - distance, after.mode}, &run->instruction) &&
           run->instruction.length == length;
}

/* The length of the branch whose delay slot this is, or 0. A CPU with no register for it can still be stopped there by
 * an emulator. In compressed code, the end of a long instruction can read as a branch. */
static unsigned branch_before(struct run *run, struct code_point at)
{
    if (run->arch->interrupted_at || run->arch->link == REGISTER_NONE)
        return at.mode & MODE_IN_DELAY_SLOT ? run->arch->instruction_alignment : 0;
    for (unsigned length = run->arch->instruction_alignment; length <= 4; length += 2)
        if (has_length(run, at, length, length) && run->instruction.delay != DELAY_NONE &&
            !has_length(run, at, length + 2, 4))
            return length;
    return 0;
}

static void resume_interrupted(struct run *run, struct code_point at)
{
    /* Doing a branch again changes nothing that a row needs. */
    unsigned branch = branch_before(run, at);
    if (branch)
        at.address -= branch;
    else if (at.mode & MODE_NULLIFIED)
        at.address += run->arch->instruction_alignment;
    struct place place = {{at.address, at.mode & MODE_DECODER_MASK}, known_predicate(run, at)};
    run_flow(run, place, EDGE_PLAIN);
}

/* The cases of a switch and the handlers of an interpreter lie end to end, and all run in the same frame. So where
 * every path ends at a jump that cannot be followed, the code after it may still show the way out. */
static void try_next_cases(struct run *run)
{
    struct code_point *at = &run->unreached_cursor;
    while ((!run->has_row || run->row_is_weak) && !run->has_left_cases && run->round < GUESSED_CASE_LIMIT &&
           run_decode(run, *at, &run->instruction)) {
        if (run_node_at(run, at->address, CONDITION_ALWAYS)) {
            *at = (struct code_point){instruction_end(at->address, &run->instruction), run->instruction.next_mode};
            continue;
        }
        state_restore(&run->state, run->arch, run->lost_jump);
        run->state.history.marks |= MARK_UNSURE;
        run->round++;
        run_flow_to(run, *at, EDGE_PLAIN);
        run_drain(run);
    }
}

static struct run *run_forward(struct emulator *emulator, struct location location, enum forward_standard standard)
{
    struct function from = {.start = {location_lookup_address(location), location.at.mode},
                            .link = emulator->code->arch->link};
    struct run *run = run_create(emulator, RUN_FORWARD, &from);
    if (!run)
        return NULL;
    run->standard = standard;
    run->row = ARENA_NEW(emulator->scratch, struct row, 2);
    if (!run->row)
        run->exhausted = true;
    else if (location.exact)
        resume_interrupted(run, location.at);
    else if (!resume_call(run, location.at))
        run->evidence.open = true;
    run_drain(run);
    if (run->lost_jump)
        try_next_cases(run);
    /* The way out of a loop shows one trip round it, which is too few if each trip moves SP. */
    if (run->row_is_sure && run->row->cfa.kind == RULE_SAVED && run->row->cfa.base == run->arch->sp) {
        run->finished = false;
        run_drain(run);
        run->row_is_sure = !run->moves_sp_in_loop;
    }
    return run;
}

/* A preserved register that the function returns through was something else at the call. */
static void forget_borrowed_link(const struct unspool_arch *arch, struct row *row)
{
    struct rule link = row->return_address;
    FOR_EACH_BIT (reg, link.kind == RULE_VALUE ? arch->preserved & ~BIT(arch->link) : 0) {
        struct rule rule = row->described & BIT(reg) ? row->rules[reg] : rule_value((unsigned)reg, 0);
        if (rule.kind == RULE_VALUE && rule.base == link.base && rule.offset == link.offset)
            row_set(row, (unsigned)reg, rule_undefined());
    }
}

enum status forward_row(struct emulator *emulator, struct location location, enum forward_standard standard,
                        struct row *row)
{
    struct run *run = run_forward(emulator, location, standard);
    if (!run)
        return STATUS_OVER_BUDGET;
    enum status status = run->exhausted ? STATUS_OVER_BUDGET : STATUS_ABSENT;
    if (run->has_row && (run->row_is_sure || standard == FORWARD_ANY)) {
        *row = run->row[0];
        forget_borrowed_link(run->arch, row);
        status = STATUS_OK;
    }
    run_destroy(run);
    return status;
}

enum outlook forward_outlook(struct emulator *emulator, struct location location)
{
    struct run *run = run_forward(emulator, location, FORWARD_SURE);
    if (!run)
        return OUTLOOK_MAY_RETURN;
    enum outlook outlook = OUTLOOK_DEAD_END;
    if (run->row_is_sure || run->exhausted)
        outlook = OUTLOOK_MAY_RETURN;
    else if (run->summary.kind == CALLEE_RETURNS || run->evidence.open)
        outlook = OUTLOOK_NO_SURE_RETURN;
    run_destroy(run);
    return outlook;
}
