#include "unwind/emulate/engine/exits.h"

#include "unwind/emulate/engine/abi_checks.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/rows.h"

enum {
    LINKAGE_AREA = 32, /* some ABIs let a function save a few things just inside its caller's frame */
};

enum exit {
    EXIT_RETURN,
    EXIT_TAIL_CALL,
    EXIT_LIKELY_TAIL_CALL,
    EXIT_PERHAPS_TAIL_CALL, /* through a table */
};

static void raise_summary(struct run *run, enum callee_kind kind)
{
    if (kind == CALLEE_FAR_JUMP || (run->summary.kind != CALLEE_UNKNOWN && run->summary.kind != CALLEE_FAR_JUMP))
        run->summary.kind = kind;
}

/* With no name, the hook is known by what it pops, or by coming back with the link register changed. */
static bool returns_as_profiling_hook(const struct run *run, struct value target, int64_t beyond)
{
    const struct unspool_arch *arch = run->arch;
    return arch->profiling_hook.name && run->function.link == arch->link && value_based_on(run_sp(run), arch->sp) &&
           beyond == arch->profiling_hook.popped && (beyond || !value_equal(run->state.registers[arch->link], target));
}

/* An exit with some of the frame still taken belongs to the next function, which a call fell into. */
static void summarize_exit(struct run *run, struct value target, bool is_return)
{
    const struct unspool_arch *arch = run->arch;
    struct value sp = run_sp(run);
    int64_t beyond = run_outward(run, sp) - (is_return ? run_pushed(run) : 0);
    bool may_be_pops = arch->callee_pops && beyond >= -2 * arch->address_size;
    if (is_return && value_is_initial(target, run_return_symbol(run))) {
        bool pops = arch->callee_pops && value_based_on(sp, arch->sp) && beyond > 0 && beyond <= UINT16_MAX;
        bool is_hook = returns_as_profiling_hook(run, target, beyond);
        run->summary = (struct callee){is_hook ? CALLEE_PROFILING_HOOK : CALLEE_RETURNS, pops ? (unsigned)beyond : 0};
        run->finished = true;
    } else if (!value_based_on(sp, arch->sp)) {
        raise_summary(run, CALLEE_MAY_NOT_RETURN);
    } else if (beyond > 0 && !run_pushed(run) && target.kind == VALUE_UNKNOWN && run->function.link == arch->link) {
        raise_summary(run, CALLEE_FAR_JUMP);
    } else if (beyond >= 0 || may_be_pops || !(run->state.history.marks & MARK_HAS_CALLED) ||
               (!is_return && target.kind != VALUE_GLOBAL)) {
        raise_summary(run, CALLEE_UNKNOWN);
    }
}

/* A register that was stored by way of SP and loaded by way of another base may be one slot under two names, in which
 * case it has not been saved yet. */
static bool may_alias(const struct run *run, const struct row *row)
{
    uint64_t loaded = row->described | (row->return_address.kind == RULE_SAVED ? BIT(run->arch->link) : 0);
    return (run->state.history.stored & loaded) && (row->cfa.kind != RULE_VALUE || row->cfa.base != run->arch->sp ||
                                                    (run->state.history.marks & MARK_SAVED_BY_OTHER_BASE));
}

/* A function leaves with every preserved register as it came, or reloaded from its own frame. */
static bool restores_all(const struct run *run, const struct row *row)
{
    FOR_EACH_BIT (reg, row->described & abi_owed_registers(run)) {
        struct rule rule = row->rules[reg];
        if (rule.kind == RULE_UNDEFINED || (rule.kind == RULE_VALUE && rule.offset) ||
            (rule.kind == RULE_SAVED && rule.base == BASE_CFA &&
             stack_depth(run->arch, 0, (uint64_t)(int64_t)rule.offset) >= (run_pushed(run) ? 0 : LINKAGE_AREA)))
            return false;
    }
    return true;
}

static void offer_row(struct run *run, struct value cfa, struct value return_address, bool is_exception, enum exit exit)
{
    struct row *row = &run->row[run->has_row];
    if (run->row_is_sure)
        return;
    run->summary.kind = CALLEE_RETURNS;
    abi_check_alignment(run, cfa);
    if ((run->state.history.marks & MARK_LOST) ||
        run_conclude(run, cfa, return_address, is_exception, row) != STATUS_OK)
        return;
    bool is_whole = restores_all(run, row);
    if (exit != EXIT_RETURN && !is_whole)
        return;
    /* A case takes down the frame that it runs in. A function that was mistaken for one has nothing to take down. */
    if (run->round > 0 &&
        (!is_whole || !(row->described & run->arch->preserved) || row->return_address.kind != RULE_SAVED)) {
        run->has_left_cases |= exit == EXIT_RETURN;
        return;
    }
    /* A return that loses a register is more likely the end of some other path, which a call fell into. */
    bool is_sure = exit <= EXIT_TAIL_CALL && !(run->state.history.marks & MARK_UNSURE) && !may_alias(run, row) &&
                   (is_whole || !(run->state.history.marks & MARK_HAS_CALLED));
    bool is_better = is_sure || !run->has_row || (run->row_is_weak && exit != EXIT_PERHAPS_TAIL_CALL);
    if (is_better && run->has_row)
        run->row[0] = *row;
    if (is_better)
        run->row_is_weak = exit == EXIT_PERHAPS_TAIL_CALL;
    run->has_row = true;
    run->row_is_sure = run->finished = is_sure;
}

/* Only a forward run wants a row. A survey comes here when a helper, such as a retpoline, does not return to it. */
static bool exit_without_row(struct run *run, struct value target, bool is_return)
{
    if (run->kind == RUN_CALLEE)
        summarize_exit(run, target, is_return);
    if (run->kind == RUN_SURVEY)
        run->finished |= !is_return || !value_is_initial(target, run_return_symbol(run));
    return run->kind != RUN_FORWARD;
}

void exit_by_return(struct run *run, struct value target, unsigned traits)
{
    if (exit_without_row(run, target, true))
        return;
    /* Pushing an address and returning to it is a jump, and so is returning to one that lives on in the frame. */
    struct value cfa = run_sp(run);
    const struct symbol *slot = run_loaded_word(run, target);
    bool is_in_frame = slot && value_based_on(cfa, slot->base) && (int64_t)(slot->address - cfa.offset) >= 0;
    if (run_pushed(run) && (target.kind != VALUE_SYMBOLIC || is_in_frame)) {
        exit_by_jump(run, target, false);
        return;
    }
    /* The CFA is SP at the call, whatever arguments the return pops. */
    if (run_pushed(run) && slot && value_based_on(cfa, slot->base))
        cfa = run_plus(run, value_symbolic(slot->base, (int64_t)slot->address), (uint64_t)run_pushed(run));
    offer_row(run, cfa, target, traits & TRAIT_EXCEPTION_RETURN, EXIT_RETURN);
}

/* Whether a preserved register or the link was just reloaded from stack that has since been given up. */
static bool follows_epilogue(const struct run *run)
{
    const struct unspool_arch *arch = run->arch;
    FOR_EACH_BIT (reg, (arch->preserved | BIT(arch->link)) & arch_all_registers(arch)) {
        struct value value = run->state.registers[reg];
        const struct symbol *word = run_loaded_word(run, value);
        if (word &&
            state_slot_is_beyond(&run->state, arch, &(struct slot){word->base, (int32_t)word->address, value}, 0))
            return true;
    }
    return false;
}

static void offer_tail_call(struct run *run, struct value target, bool is_tail_call)
{
    const struct unspool_arch *arch = run->arch;
    bool is_switch = target.kind == VALUE_ENTRY || target.kind == VALUE_INDEX;
    struct value sp = run_plus(run, run_sp(run), linkage_bytes_pushed_for(run, target));
    struct value return_address =
        run_pushed(run) ? run_load(run, sp, arch->address_size, false) : run->state.registers[arch->link];
    enum exit exit = is_switch ? EXIT_PERHAPS_TAIL_CALL : EXIT_LIKELY_TAIL_CALL;
    if (is_tail_call || (!is_switch && follows_epilogue(run)))
        exit = EXIT_TAIL_CALL;
    offer_row(run, run_plus(run, sp, (uint64_t)run_pushed(run)), return_address, false, exit);
}

static void keep_lost_jump(struct run *run)
{
    const struct instruction *jump = &run->instruction;
    if (run->standard != FORWARD_ANY || run->lost_jump || follows_epilogue(run))
        return;
    run->lost_jump = state_keep(&run->state, run->arch, NULL, run->emulator->scratch);
    run->unreached_cursor = (struct code_point){instruction_end(run->address, jump), jump->next_mode};
}

void exit_by_jump(struct run *run, struct value target, bool is_tail_call)
{
    if (exit_without_row(run, target, false))
        return;
    if (!is_tail_call)
        keep_lost_jump(run);
    /* Only a switch adds a table's entry to something. */
    if (target.kind != VALUE_ENTRY || !target.offset)
        offer_tail_call(run, target, is_tail_call);
}
