#include "unwind/emulate/engine/call.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/callee.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/jump.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/operate.h"

enum {
    PC_READING_LENGTH = 6,
    INLINE_DATA_LIMIT = 64,
};

static void move_sp(struct run *run, int64_t outward)
{
    struct value *sp = &run->state.registers[run->arch->sp];
    *sp = run_plus(run, *sp, (uint64_t)outward);
}

/* Code that parks its caller's only copy of a register in a scratch one knows that this callee leaves that alone. */
static uint64_t parked_registers(const struct run *run)
{
    const struct unspool_arch *arch = run->arch;
    uint64_t parked = 0;
    uint64_t at_risk = run->kind == RUN_FROM_ENTRY && run->function.end
                           ? (arch->preserved | BIT(arch->link)) & ~abi_saved_registers(run)
                           : 0;
    for (unsigned reg = 0; at_risk && reg < arch->register_count; reg++) {
        struct value value = run->state.registers[reg];
        if (value_is_some_initial(value) && (at_risk & BIT(value.symbol)) &&
            !value_is_initial(run->state.registers[value.symbol], value.symbol))
            parked |= BIT(reg);
    }
    return parked;
}

/* And so does code whose only way back to its frame is in one. */
static uint64_t frame_anchors(const struct run *run, uint64_t kept)
{
    uint64_t anchors = 0;
    if (run->kind != RUN_FROM_ENTRY || state_holds_frame(&run->state, run->arch, kept))
        return 0;
    for (unsigned reg = 0; reg < run->arch->register_count; reg++)
        anchors |= (uint64_t)value_based_on(run->state.registers[reg], run->arch->sp) << reg;
    return anchors;
}

/* A call through some other register is to millicode, which leaves the usual link register alone. */
static void lose_scratch_registers(struct run *run, struct callee callee, unsigned link)
{
    const struct unspool_arch *arch = run->arch;
    uint64_t kept = arch->preserved | arch->ambient | BIT(arch->sp) | (link == arch->link ? 0 : BIT(arch->link));
    if (callee.kind == CALLEE_RETURNS)
        kept |= frame_anchors(run, kept);
    run_clobber(run, arch_all_registers(arch) & ~kept & ~parked_registers(run));
    run->state.history.comparison = (struct comparison){0};
    run->state.history.bound = 0;
    run_drop_slots_beyond(run, 0);
    run_drop_exposed_slots(run);
}

static void call_helper(struct run *run, struct code_point helper, struct code_point after)
{
    move_sp(run, run_pushed(run));
    if (!run_mark(run, after.address, TAG_RETURN_ADDRESS))
        return;
    move_sp(run, -run_pushed(run));
    uint64_t stored = run->state.history.stored;
    struct value back = run_helper(run, helper);
    if (run->state.history.stored & ~stored & run->arch->preserved)
        run->state.history.marks |= MARK_SAVED_BY_OTHER_BASE;
    if (back.kind == VALUE_CONSTANT && arch_code_pointer(run->arch, back.offset, after.mode).address == after.address)
        run_flow_to(run, after, EDGE_PLAIN);
    else
        run_indirect_jump(run, back, after.mode, false, 0);
}

static void call_profiling_hook(struct run *run, struct code_point after)
{
    const struct unspool_arch *arch = run->arch;
    struct value link = run_link_for_profiling_hook(run);
    lose_scratch_registers(run, (struct callee){CALLEE_UNKNOWN, 0}, arch->link);
    if (!run_mark(run, after.address, TAG_RETURN_ADDRESS))
        return;
    run_set_register(run, arch->link, link);
    move_sp(run, arch->profiling_hook.popped);
    run_drop_slots_beyond(run, 0);
    run_flow_to(run, after, EDGE_PLAIN);
}

static bool is_another_function(struct run *run, struct code_point at)
{
    struct function function;
    if (run->kind == RUN_FROM_ENTRY && function_holds(&run->function, run->address))
        return at.address >= run->function.end;
    if (run->emulator->begins_other_code && run->emulator->begins_other_code(run, at))
        return true;
    return run->emulator->function_at(run->emulator, at, &function) && function.end &&
           function.start.address > run->address;
}

bool run_is_padded(struct run *run, struct code_point at)
{
    /* One no-op after a call is often the linker's room for restoring a register. */
    const struct instruction *next = &run->other_instruction;
    if (run->arch->global_pointer != REGISTER_NONE && run_decode(run, at, &run->other_instruction))
        at.address += next->length;
    return run_decode(run, at, &run->other_instruction) && (next->traits & TRAIT_PADDING);
}

static bool may_return(struct run *run, struct callee callee, struct code_point after)
{
    const struct correction *correction = run_correction(run, run->address);
    if (callee.kind == CALLEE_NEVER_RETURNS || (correction && correction->never_returns) ||
        is_another_function(run, after))
        return false;
    bool is_inside = function_holds(&run->function, run->address);
    /* Go moves to another stack to grow this one, and comes back. */
    if (callee.kind == CALLEE_MAY_NOT_RETURN && run->kind == RUN_FROM_ENTRY && !is_inside && !abi_is_go(run))
        return false;
    /* Start-up code ends with a call, and the program's other functions follow it. */
    bool is_firmware = code_is_bare_metal(run->emulator->code);
    if (run->is_root && !run->function.end && !is_firmware && callee.kind != CALLEE_RETURNS)
        return false;
    if (run->kind == RUN_FORWARD &&
        (callee.kind == CALLEE_MAY_NOT_RETURN || (callee.kind == CALLEE_UNKNOWN && run_is_padded(run, after))))
        run->state.history.marks |= MARK_UNSURE;
    return true;
}

static void remember_call(struct run *run)
{
    struct history *history = &run->state.history;
    struct value sp = run_sp(run);
    abi_check_alignment(run, sp);
    const struct slot *argument = state_find_slot(&run->state, sp.symbol, (int64_t)sp.offset);
    history->marks &= (uint8_t)~MARK_PASSED_LOCAL;
    history->marks |= MARK_HAS_CALLED | (argument && run_is_on_stack(run, argument->value) ? MARK_PASSED_LOCAL : 0);
    history->last_call = run->address;
    history->last_call_base = sp.symbol;
    history->last_call_offset = (int32_t)sp.offset;
}

/* Whether the call says nothing about SP, since the compiler had no need to align it. Going forward there is no telling
 * yet whether it did. */
static bool is_free_of_alignment(struct run *run, struct callee callee, struct value target, unsigned link)
{
    bool is_in_doubt = run->kind == RUN_FORWARD || (run->kind == RUN_FROM_ENTRY && !abi_is_aligned_for_call(run));
    return abi_call_alignment(run) && is_in_doubt && callee.kind == CALLEE_RETURNS && target.kind == VALUE_CONSTANT &&
           run_callee_is_self_contained(run, (struct code_point){arch_wrap(run->arch, target.offset), 0}, link);
}

static bool reads_link(const struct unspool_arch *arch, const struct operation *operation)
{
    if (arch->link != REGISTER_NONE)
        return operation->base == arch->link || operation->index == arch->link;
    return operation->kind >= OPERATION_LOAD && operation->base == arch->sp && operation->immediate == 0;
}

bool run_only_reads_pc(struct run *run, struct code_point after, unsigned link)
{
    const struct unspool_arch *arch = run->arch;
    const struct instruction *next = &run->other_instruction;
    bool is_read = link != arch->link;
    for (unsigned count = 0;
         count < PC_READING_LENGTH && code_decode(run->emulator->code, after, &run->other_instruction) == STATUS_OK &&
         next->flow == FLOW_NEXT;
         count++) {
        for (const struct operation *operation = next->operations; operation < next->operations + next->operation_count;
             operation++) {
            /* A function reads its link too, but only to save it in a new frame. */
            if (operation->kind == OPERATION_ADD && operation->reg == arch->sp)
                return stack_depth(arch, 0, (uint64_t)operation->immediate) >= 0;
            is_read |= reads_link(arch, operation);
        }
        after = (struct code_point){after.address + next->length, next->next_mode};
    }
    return is_read;
}

/* musl's start-up code for MIPS calls over a few words, to get their address. */
static bool calls_over_data(struct run *run, struct code_point target, struct code_point after)
{
    const struct instruction *first = &run->other_instruction;
    return run->is_root && target.address - after.address <= INLINE_DATA_LIMIT &&
           run_decode(run, target, &run->other_instruction) && first->operation_count &&
           first->operations->kind == OPERATION_LOAD && first->operations->base == run->arch->link &&
           run->arch->link != REGISTER_NONE;
}

void run_call(struct run *run, struct value target, uint32_t target_mode, unsigned link, struct code_point after)
{
    /* A true call to the very next instruction has nowhere to return to. */
    bool is_next = target.kind == VALUE_CONSTANT && arch_wrap(run->arch, target.offset) == after.address;
    if (is_next && run_only_reads_pc(run, after, link)) {
        run_flow_to(run, after, EDGE_PLAIN);
        return;
    }
    struct code_point direct = {arch_wrap(run->arch, target.offset), target_mode};
    if (target.kind == VALUE_CONSTANT && calls_over_data(run, direct, after)) {
        run_flow_to(run, direct, EDGE_PLAIN);
        return;
    }
    if (is_next && !run->stop_key)
        run_mark(run, after.address, TAG_CALLED);
    if (linkage_leave_by_call(run, target, target_mode, link))
        return;
    struct callee callee = run_callee(run, target, target_mode, link);
    if (callee.kind == CALLEE_HELPER) {
        call_helper(run, direct, after);
        return;
    }
    if (callee.kind == CALLEE_PROFILING_HOOK) {
        call_profiling_hook(run, after);
        return;
    }
    if (callee.kind == CALLEE_FAR_JUMP && target.kind == VALUE_CONSTANT) {
        run_flow_to(run, direct, EDGE_PLAIN);
        return;
    }
    /* A new thread's first act is to call the function that it was given. */
    if ((target.kind == VALUE_CONSTANT || target.kind == VALUE_GLOBAL) && link == run->arch->link)
        run->state.history.marks &= (uint8_t)~MARK_AFTER_CLONE;
    run->starts_thread |= run->state.history.marks & MARK_AFTER_CLONE;
    /* Some C libraries enter the kernel through a pointer. */
    if (target.kind == VALUE_UNKNOWN && run->arch->callee_pops)
        run_note_system_call(run);
    move_sp(run, run_pushed(run));
    lose_scratch_registers(run, callee, link);
    if (!is_free_of_alignment(run, callee, target, link)) {
        abi_check_call(run, callee);
        if (run->kind == RUN_FORWARD || callee.kind != CALLEE_RETURNS)
            remember_call(run);
    }
    if ((run->state.history.marks & MARK_LOST) || !run_mark(run, after.address, TAG_RETURN_ADDRESS) || is_next ||
        !may_return(run, callee, after))
        return;
    move_sp(run, run_correction(run, run->address) ? run->arch->address_size : callee.popped);
    run_flow_to(run, after, EDGE_AFTER_CALL);
}
