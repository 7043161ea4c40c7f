#include "unwind/emulate/engine/abi_checks.h"

#include "unwind/emulate/engine/graph.h"

static bool is_judged(const struct run *run)
{
    return run->kind == RUN_FROM_ENTRY && !run->is_root && !run->is_profiling_hook && !run->stop_key &&
           !(run->state.history.marks & MARK_AFTER_CLONE);
}

/* The registers whose value on entry is still held somewhere, and those for which that is a stack slot. */
static uint64_t survivors(const struct run *run, uint64_t *saved)
{
    uint64_t held = 0;
    *saved = 0;
    for (unsigned i = 0; i < run->state.slot_count; i++) {
        struct value value = run->state.slots[i].value;
        if (value_is_some_initial(value))
            *saved |= BIT(value.symbol);
    }
    for (unsigned reg = 0; reg < run->arch->register_count; reg++) {
        struct value value = run->state.registers[reg];
        if (value_is_some_initial(value))
            held |= BIT(value.symbol);
    }
    return held | *saved;
}

uint64_t abi_saved_registers(const struct run *run)
{
    uint64_t saved;
    survivors(run, &saved);
    return saved;
}

bool abi_holds_return_address(const struct run *run)
{
    uint64_t saved;
    return survivors(run, &saved) & BIT(run_return_symbol(run));
}

/* Go's own calling convention preserves no register, and leaves the stack unaligned. */
bool abi_is_go(const struct run *run)
{
    return run->module && module_layout(run->module)->is_go;
}

uint64_t abi_owed_registers(const struct run *run)
{
    const struct unspool_arch *arch = run->arch;
    return abi_is_go(run) ? 0 : arch->preserved & ~arch->ambient & ~BIT(arch->global_pointer);
}

unsigned abi_call_alignment(const struct run *run)
{
    return abi_is_go(run) ? 0 : run->arch->call_alignment;
}

bool run_is_as_on_entry(const struct run *run)
{
    unsigned link = run->function.link;
    return value_is_initial(run_sp(run), run->arch->sp) &&
           (link == REGISTER_NONE || value_is_initial(run->state.registers[link], link));
}

void abi_check_registers(struct run *run)
{
    uint64_t saved;
    uint64_t owed = abi_owed_registers(run);
    if (is_judged(run) && !run->state.history.outer_call && (survivors(run, &saved) & owed) != owed)
        run->evidence.suspect = true;
}

void abi_check_throw(struct run *run)
{
    if (run->kind != RUN_FROM_ENTRY || !run->body || !run_has_varied_sp(run))
        return;
    FOR_EACH_BIT (reg, abi_owed_registers(run))
        if (!value_is_initial(run->state.registers[reg], (unsigned)reg))
            return;
    run->throws |= run->round == 0 && !abi_is_go(run);
}

bool abi_is_aligned_for_call(const struct run *run)
{
    struct value sp = run_sp(run);
    unsigned alignment = abi_call_alignment(run);
    return !alignment || !value_based_on(sp, run->arch->sp) || (sp.offset - (uint64_t)run_pushed(run)) % alignment == 0;
}

/* Exceptions land with every register saved, and no arguments pushed. */
static void consider_body(struct run *run)
{
    struct value sp = run_sp(run);
    if (run->round > 0 || !abi_is_aligned_for_call(run))
        return;
    uint64_t saved = abi_saved_registers(run);
    int64_t rank = (int64_t)(__builtin_popcountll(saved & (run->arch->preserved | BIT(run_return_symbol(run)))) + 1)
                   << 40;
    rank += value_based_on(sp, run->arch->sp) ? run_outward(run, sp) : 1;
    if (rank <= run->body_rank)
        return;
    struct kept_state *body = state_keep(&run->state, run->arch, run->body, run->emulator->scratch);
    run->body = body ? body : run->body;
    run->body_rank = rank;
}

void abi_check_sp(struct run *run)
{
    const struct unspool_arch *arch = run->arch;
    struct value sp = run_sp(run);
    if (!is_judged(run) || sp.kind != VALUE_SYMBOLIC)
        return;
    if (sp.symbol == arch->sp ? run_outward(run, sp) > run_pushed(run)
                              : sp.symbol < REGISTER_LIMIT && (arch->preserved & BIT(sp.symbol)))
        run->evidence.contradicted = true;
    /* Where arguments are pushed, the frame is at rest only between calls. */
    if (arch->callee_pops)
        consider_body(run);
}

/* A function has no business with what its caller left in a preserved register. */
void abi_check_use(struct run *run, unsigned reg)
{
    if ((abi_owed_registers(run) & ~run->arch->stub_got_registers & BIT(reg)) &&
        value_is_initial(run->state.registers[reg], reg) && is_judged(run))
        run->evidence.suspect = true;
}

/* A fault that comes after a sound call more likely means that the call did not return, and the path ran on into the
 * next function, than that the start is wrong. */
static bool blame_sound_call(struct run *run)
{
    struct history *history = &run->state.history;
    if (!history->outer_call || function_holds(&run->function, run->address))
        return false;
    run_correct(run, history->outer_call, true);
    history->marks |= MARK_LOST;
    return true;
}

static void note_sound_call(struct run *run)
{
    struct history *history = &run->state.history;
    struct value sp = run_sp(run);
    int64_t offset = value_based_on(sp, run->arch->sp) ? run_outward(run, sp) : INT64_MAX;
    run->evidence.calls_soundly = true;
    /* Where alignment is checked, the next function gives itself away before it makes a call that looks sound. */
    if (!history->outer_call || abi_call_alignment(run) || offset >= history->outer_call_offset) {
        history->outer_call = run->address;
        history->outer_call_offset = offset;
    }
}

/* Falling into a function leaves SP one return address short of where a call would. */
static bool is_aligned_as_if_fallen_into(const struct run *run)
{
    struct value sp = run_sp(run);
    return value_based_on(sp, run->arch->sp) &&
           (sp.offset - 2 * (uint64_t)run_pushed(run)) % run->arch->call_alignment == 0;
}

void abi_check_call(struct run *run, struct callee callee)
{
    if (!is_judged(run))
        return;
    if (run->state.history.marks & MARK_PASSED_LOCAL)
        abi_check_alignment(run, run_sp(run));
    if (run->restart)
        return;
    /* A compiler need not align the stack for a callee whose code it has seen. */
    bool is_excused = run->arch->callee_pops && callee.kind == CALLEE_RETURNS && run->state.history.outer_call;
    if (!abi_is_aligned_for_call(run) && (is_excused || (is_aligned_as_if_fallen_into(run) && blame_sound_call(run))))
        return;
    uint64_t saved;
    uint64_t owed = abi_owed_registers(run) | BIT(run_return_symbol(run));
    uint64_t held = survivors(run, &saved);
    /* A function that never returns may save only its link register. One that does return is checked there. */
    bool keeps_all = (held & owed) == owed || (run->arch->noreturn_saves_only_link && (saved & BIT(run->arch->link)));
    bool has_frame = !value_is_initial(run_sp(run), run->arch->sp);
    if (!keeps_all)
        run->evidence.suspect |= !run->state.history.outer_call;
    else if (!abi_is_aligned_for_call(run))
        run->evidence.misaligned |= !run->state.history.outer_call;
    else if (has_frame && (saved & BIT(run_return_symbol(run))))
        note_sound_call(run);
    consider_body(run);
}

void abi_check_alignment(struct run *run, struct value sp)
{
    const struct unspool_arch *arch = run->arch;
    struct history *history = &run->state.history;
    if (!abi_call_alignment(run) || !(history->marks & MARK_HAS_CALLED) || !value_based_on(sp, history->last_call_base))
        return;
    uint64_t shortfall = ((uint64_t)(int64_t)history->last_call_offset - sp.offset) % arch->call_alignment;
    if (shortfall && run->kind == RUN_FORWARD)
        history->marks |= arch->callee_pops ? MARK_UNSURE : MARK_LOST;
    /* A callee that returns a structure pops the pointer to it. */
    if (shortfall == arch->address_size && arch->callee_pops && run->kind == RUN_FROM_ENTRY &&
        (run->infers_pops || (history->marks & MARK_PASSED_LOCAL)))
        run_correct(run, history->last_call, false);
}

/* The bytes of arguments that the return which has just run took off the stack. */
static int64_t arguments_popped(const struct run *run)
{
    const struct instruction *instruction = &run->instruction;
    int64_t popped = 0;
    for (const struct operation *operation = instruction->operations;
         run->arch->callee_pops && operation < instruction->operations + instruction->operation_count; operation++)
        if (operation->kind == OPERATION_ADD && operation->reg == run->arch->sp)
            popped += operation->immediate;
    return MAX(popped - run_pushed(run), 0);
}

void abi_check_return(struct run *run, struct value target, unsigned traits)
{
    const struct unspool_arch *arch = run->arch;
    struct value sp = run_plus(run, run_sp(run), (uint64_t)-arguments_popped(run));
    if (run->stop_key)
        return;
    bool is_own = value_is_initial(target, run_return_symbol(run));
    if (!is_own && value_is_some_initial(target) && target.symbol != arch->pc &&
        !(arch->preserved & BIT(target.symbol)) && run_pushed(run) == 0 && run->round == 0) {
        run->other_link = target.symbol;
        run->returns_from_exception = traits & TRAIT_EXCEPTION_RETURN;
        run->evidence.returns = true;
        return;
    }
    /* Such a guess lies beyond where the return address was moved to a preserved register. */
    if (!is_own && value_is_some_initial(target) && run->function.is_guess && run->round == 0 && !run_pushed(run))
        abi_check_use(run, target.symbol);
    if (!value_based_on(sp, arch->sp)) {
        abi_check_throw(run);
        run->evidence.open = true;
        run->evidence.returns |= is_own;
        return;
    }
    int64_t beyond = run_outward(run, sp) - run_pushed(run);
    if (is_own && (beyond == 0 || (beyond > 0 && (run_pushed(run) || run->is_profiling_hook)))) {
        run->evidence.returns = true;
        abi_check_registers(run);
    } else if (beyond > 0) {
        run->evidence.contradicted |= is_judged(run);
    } else if (beyond == 0 || (arch->callee_pops && beyond > -3 * arch->address_size) || !is_judged(run) ||
               !blame_sound_call(run)) {
        run->evidence.unbalanced |= beyond < 0 && is_judged(run);
        run->evidence.open |= beyond == 0 || run_pushed(run);
        abi_check_alignment(run, sp);
    }
}
