#include "unwind/emulate/engine/block.h"

#include "unwind/emulate/engine/call.h"
#include "unwind/emulate/engine/callee.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/jump.h"
#include "unwind/emulate/engine/operate.h"

#include <string.h>

bool run_decode(struct run *run, struct code_point at, struct instruction *out)
{
    if (!run->stop_key && (--run->fuel < 0 || --run->emulator->fuel < 0)) {
        run->exhausted = true;
        return false;
    }
    return code_decode(run->emulator->code, at, out) == STATUS_OK;
}

static struct code_point point_after(struct code_point at, const struct instruction *instruction)
{
    return (struct code_point){instruction_end(at.address, instruction), instruction->next_mode};
}

static void copy_state(struct state *to, const struct state *from)
{
    memcpy(to, from, offsetof(struct state, slots) + from->slot_count * sizeof(struct slot));
}

/* False if the path ends in the slot. */
static bool pass_delay_slot(struct run *run, struct code_point at, bool taken)
{
    const struct instruction *branch = &run->instruction;
    if (branch->delay == DELAY_NONE)
        return true;
    struct code_point slot = {at.address + branch->length, branch->next_mode};
    if (!run_mark(run, slot.address, TAG_DELAY_SLOT))
        return false;
    if (branch->delay != DELAY_ALWAYS && branch->delay != (taken ? DELAY_IF_TAKEN : DELAY_IF_NOT_TAKEN))
        return true;
    if (!run_decode(run, slot, &run->other_instruction))
        return false;
    run_operate(run, &run->other_instruction);
    return true;
}

static bool is_listed(struct value number, const uint16_t *calls)
{
    for (; *calls; calls++)
        if (number.kind == VALUE_CONSTANT && number.offset == *calls)
            return true;
    return false;
}

void run_note_system_call(struct run *run)
{
    if (is_listed(run->state.registers[run->arch->system_call_number], run->arch->clone_calls)) {
        run->state.history.marks |= MARK_AFTER_CLONE;
        run->has_clone = true;
    }
}

static bool make_system_call(struct run *run, struct code_point at)
{
    const struct unspool_arch *arch = run->arch;
    if (!pass_delay_slot(run, at, true))
        return false;
    bool is_numbered = arch->system_call_number != REGISTER_NONE && !code_is_bare_metal(run->emulator->code);
    struct value number = is_numbered ? run->state.registers[arch->system_call_number] : (struct value){0};
    if (is_listed(number, arch->exit_calls))
        return false;
    if (is_numbered)
        run_note_system_call(run);
    run_operate(run, &run->instruction);
    return true;
}

static void fall_through(struct run *run, struct code_point at)
{
    const struct instruction *instruction = &run->instruction;
    struct value sp = run_sp(run);
    uint16_t bound = run->state.history.bound;
    if (instruction->delay != DELAY_NONE)
        copy_state(&run->spare, &run->state);
    run_assume(run, instruction->flags, instruction->condition ^ 1);
    if (pass_delay_slot(run, at, false))
        run_flow_to(run, point_after(at, instruction), EDGE_PLAIN);
    if (run->finished)
        return;
    if (instruction->delay != DELAY_NONE)
        copy_state(&run->state, &run->spare);
    run->state.registers[run->arch->sp] = sp;
    run->state.history.bound = bound;
}

/* A jump with the link register pointing just past it is a call. */
static bool is_linked_by_hand(struct run *run, struct code_point after)
{
    struct code_point start;
    return run->instruction.flow == FLOW_JUMP_INDIRECT && run->arch->link != REGISTER_NONE &&
           code_call_before(run->emulator->code, after, &start, &run->other_instruction) == STATUS_OK &&
           start.address == run->address;
}

static void transfer(struct run *run, struct code_point at, bool conditional)
{
    const struct instruction *instruction = &run->instruction;
    bool is_direct = instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL;
    struct value target = is_direct ? value_constant(instruction->target) : run->state.registers[REGISTER_TARGET];
    if (conditional) {
        fall_through(run, at);
        if (run->finished || instruction->condition == CONDITION_NEVER)
            return;
        run_assume(run, instruction->flags, instruction->condition);
    }
    if (!pass_delay_slot(run, at, true))
        return;
    if (run->kind == RUN_SURVEY && !run_survey_transfer(run, target))
        return;
    if (is_linked_by_hand(run, point_after(at, instruction))) {
        run->instruction.flow = FLOW_CALL_INDIRECT;
        run->instruction.link = run->arch->link;
    }
    if (instruction_is_call(instruction)) {
        struct code_point callee = {instruction->target, instruction->target_mode};
        if (!is_direct && target.kind == VALUE_CONSTANT)
            callee = arch_code_pointer(run->arch, target.offset, instruction->target_mode);
        run_call(run, target.kind == VALUE_CONSTANT ? value_constant(callee.address) : target, callee.mode,
                 instruction->link, point_after(at, instruction));
    } else if (is_direct) {
        run_jump(run, (struct code_point){instruction->target, instruction->target_mode},
                 conditional || (instruction->traits & TRAIT_PREDICATED));
    } else if (instruction->flow != FLOW_TRAP) {
        run_indirect_jump(run, target, instruction->target_mode, instruction->flow == FLOW_RETURN, instruction->traits);
    }
}

static bool writes_flags(const struct instruction *instruction)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const struct operation *operation = &instruction->operations[i];
        if (operation->kind == OPERATION_CLOBBER
                ? (uint64_t)operation->immediate & BIT(instruction->flags)
                : operation->kind == OPERATION_COMPARE && operation->reg == instruction->flags)
            return true;
    }
    return false;
}

/* Instructions under one predicate stand or fall together, so the path splits at the first and joins after the last. */
static void split_on_predicate(struct run *run, struct code_point at)
{
    uint16_t bound = run->state.history.bound;
    for (unsigned negated = 0; negated < 2; negated++) {
        uint8_t assumed = (uint8_t)(run->instruction.condition ^ negated);
        run_assume(run, run->instruction.flags, assumed);
        run_flow(run, (struct place){at, assumed}, EDGE_PLAIN);
        run->state.history.bound = bound;
    }
}

static void follow_signing(struct history *history, enum signing signing)
{
    static const uint8_t marks[] = {[SIGNING_ADDED] = MARK_SIGNED,
                                    [SIGNING_ADDED_BY_SECOND_KEY] = MARK_SIGNED | MARK_SECOND_KEY,
                                    [SIGNING_REMOVED] = 0};
    if (signing != SIGNING_UNCHANGED)
        history->marks = (uint8_t)((history->marks & ~(MARK_SIGNED | MARK_SECOND_KEY)) | marks[signing]);
}

/* Executes the instruction at `place` and moves `place` on; false if the block ends. */
static bool step(struct run *run, struct place *place)
{
    const struct instruction *instruction = &run->instruction;
    struct code_point at = place->at;
    run->address = at.address;
    /* Only a call that does not return leads into a literal pool. */
    if (!run_pushed(run) && !run->stop_key && run_node_at(run, at.address, TAG_DATA))
        return false;
    if (!run_decode(run, at, &run->instruction)) {
        run->evidence.suspect |= !run->exhausted;
        run->evidence.open = true;
        return false;
    }
    bool is_predicated = (instruction->traits & TRAIT_PREDICATED) && instruction->condition != CONDITION_ALWAYS;
    if (place->assumed != CONDITION_ALWAYS &&
        (!is_predicated || (place->assumed | 1) != (instruction->condition | 1))) {
        run_flow_to(run, at, EDGE_PLAIN);
        return false;
    }
    bool is_branch = instruction->condition != CONDITION_ALWAYS || instruction_is_call(instruction);
    if (run->kind == RUN_FORWARD && run->standard == FORWARD_CERTAIN && is_branch)
        return false;
    if (is_predicated && place->assumed == CONDITION_ALWAYS) {
        split_on_predicate(run, at);
        return false;
    }
    place->at = point_after(at, instruction);
    if (run->round == 0 && at.address - run->highest < 64 << 10)
        run->highest = place->at.address;
    if (is_predicated && place->assumed != instruction->condition)
        return true;
    if (instruction->flow == FLOW_SYSTEM_CALL)
        return make_system_call(run, at);
    run_operate(run, instruction);
    follow_signing(&run->state.history, instruction->signing);
    if (instruction->flow != FLOW_NEXT) {
        transfer(run, at, !is_predicated && instruction->condition != CONDITION_ALWAYS);
        return false;
    }
    if (is_predicated && writes_flags(instruction)) {
        run_flow_to(run, place->at, EDGE_PLAIN);
        return false;
    }
    return true;
}

void run_block(struct run *run, struct node *node)
{
    run->node = node;
    state_restore(&run->state, run->arch, node->state);
    struct place place = node->place;
    if (run->stop_key && !run_claim(run, place))
        return;
    while (step(run, &place) && !run->exhausted && run_claim(run, place))
        continue;
}

bool run_replay(struct run *run, struct node *node, uint64_t stop_key)
{
    struct evidence evidence = run->evidence;
    bool exhausted = run->exhausted;
    run->stop_key = stop_key;
    run->exhausted = false;
    run_block(run, node);
    bool arrived = run->finished;
    run->stop_key = 0;
    run->finished = false;
    run->node = NULL;
    run->evidence = evidence;
    run->exhausted |= exhausted;
    return arrived;
}
