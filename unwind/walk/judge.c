/* The one judge of every rung's rows. A short trace with its reason is better than an invented frame. */
#include "unwind/generated/generated.h"
#include "unwind/walk/walker.h"

enum verdict {
    VERDICT_ACCEPT,
    VERDICT_DOUBT, /* a table's row that stands unless a later rung passes every check */
    VERDICT_REJECT,
    VERDICT_END,
};

struct trial {
    struct unspool_walker *walker;
    const struct frame *callee;
    struct frame *caller;
    struct outcome *outcome;
    enum rung rung;
    bool lenient; /* no other rung did better, so a doubt is let pass */
};

static enum verdict object(const struct trial *trial, enum verdict verdict, const char *objection)
{
    if (verdict == VERDICT_DOUBT && trial->lenient)
        return VERDICT_ACCEPT;
    trial->outcome->objections[trial->rung] = objection;
    return verdict;
}

static enum verdict end(const struct trial *trial, enum unspool_end reason, const char *detail)
{
    trial->outcome->end = reason;
    trial->outcome->detail = detail;
    return VERDICT_END;
}

static enum arrival arrival_at(struct unspool_walker *walker, struct site *site)
{
    if (site->arrival != ARRIVAL_UNCHECKED)
        return site->arrival;
    struct instruction *call = &walker->instruction;
    struct code_point start;
    enum status status = code_call_before(&walker->code, site->location.at, &start, call);
    if (status != STATUS_OK) {
        site->arrival = status == STATUS_ABSENT ? ARRIVAL_NO_CALL : ARRIVAL_UNREADABLE;
    } else {
        site->arrival = call->flow == FLOW_CALL ? ARRIVAL_DIRECT_CALL : ARRIVAL_INDIRECT_CALL;
        site->call_target = (struct code_point){call->target, call->target_mode};
        site->call_link = call->link;
    }
    return site->arrival;
}

static uint64_t reach_key(const struct unspool_walker *walker, const struct site *callee, const struct site *caller)
{
    return memo_mix(site_cache_key(&walker->cache, FACT_REACH, caller->call_target), (uint64_t)(uintptr_t)callee);
}

bool judge_remembers(const struct unspool_walker *walker, const struct site *callee, const struct site *caller)
{
    return caller->arrival == ARRIVAL_INDIRECT_CALL ||
           memo_get(&walker->cache.memo, reach_key(walker, callee, caller)) > REACH_NO;
}

static uint64_t scratch_registers(const struct unspool_arch *arch)
{
    return ~(arch->preserved | arch->ambient | BIT(arch->link) | BIT(arch->sp) | BIT(arch->pc));
}

bool judge_sees_context_switch(const struct unspool_arch *arch, const struct row *row)
{
    return row->cfa.kind == RULE_SAVED && row->cfa.base < REGISTER_LIMIT &&
           (scratch_registers(arch) & BIT(row->cfa.base)) && row->return_address.kind == RULE_VALUE &&
           row->return_address.base == arch->link;
}

/* A table that saves scratch registers belongs to a function that throws an exception by overwriting its own frame. One
 * that reads the frame through a scratch register describes where longjmp is going, not what called it. */
bool judge_checks_reach(const struct unspool_arch *arch, enum rung rung, const struct row *row)
{
    uint64_t scratch = scratch_registers(arch);
    bool switches_stacks =
        (row->described & BIT(arch->sp)) || (row->cfa.kind == RULE_VALUE && (scratch & BIT(row->cfa.base)));
    return ladder_rung(rung)->is_guess || switches_stacks || __builtin_popcountll(row->described & scratch) >= 2;
}

/* This catches a stale return address, and a frame pointer that skips a frameless function. */
static bool call_reaches(struct unspool_walker *walker, const struct site *callee, const struct site *caller)
{
    uint64_t key = reach_key(walker, callee, caller);
    enum reach reach = memo_get(&walker->cache.memo, key);
    if (reach == REACH_UNCHECKED) {
        reach = emulate_reach(&walker->emulator, caller->call_target, caller->call_link, callee->location);
        memo_put(&walker->cache.memo, key, reach);
    }
    return reach != REACH_NO;
}

/* Start-up code that jumps to its first function leaves it a return address of zero. Anywhere else that is damage. */
static bool is_under_entry_point(struct unspool_walker *walker, struct location location)
{
    uint64_t key = site_cache_location_key(&walker->cache, FACT_UNDER_ENTRY_POINT, location);
    uint32_t known = memo_get(&walker->cache.memo, key);
    if (!known) {
        known = 1U + emulate_is_under_entry_point(&walker->emulator, location);
        memo_put(&walker->cache.memo, key, known);
    }
    return known > 1;
}

static bool is_generated(const struct trial *trial, const struct site *site)
{
    const struct unspool_module *module =
        space_module_at(trial->walker->space, location_lookup_address(site->location));
    return site->code == CODE_PRESENT && (!module || module_is_code_list(module));
}

/* An interpreter that is itself generated code pushes its return addresses by hand. That is believed only between
 * pieces of generated code, and only of a frame whose whole shape is known. */
static bool may_return_without_call(const struct trial *trial)
{
    return (trial->rung == RUNG_FROM_START || trial->rung == RUNG_FORWARD || trial->rung >= RUNG_FRAME_POINTER) &&
           is_generated(trial, trial->callee->site) && is_generated(trial, trial->caller->site);
}

/* An RTOS starts a task with the address of an exit function in its link register. A weaker rung's row may instead
 * have found any pointer to a function. */
static bool is_planted_by_scheduler(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    struct site *site = trial->caller->site;
    struct function function;
    if (!code_is_bare_metal(&walker->code) || trial->rung < RUNG_CFI || trial->rung > RUNG_FROM_START ||
        !function_by_symbol(&walker->emulator, site->location.at, &function) ||
        function.start.address != site->location.at.address)
        return false;
    enum arrival arrival = arrival_at(walker, site);
    return arrival == ARRIVAL_NO_CALL ||
           (arrival == ARRIVAL_DIRECT_CALL && !call_reaches(walker, trial->callee->site, site));
}

/* Whether the code before the return address could have made this call. */
static enum verdict check_call(const struct trial *trial, const struct row *row)
{
    struct unspool_walker *walker = trial->walker;
    struct site *site = trial->caller->site;
    bool is_guess = ladder_rung(trial->rung)->is_guess;
    if (site->code == CODE_ABSENT)
        return object(trial, VERDICT_REJECT, "the return address is not in code");
    if (trial->rung == RUNG_LIKELY_BAD_CALL &&
        (site->code != CODE_PRESENT || arrival_at(walker, site) != ARRIVAL_INDIRECT_CALL))
        return object(trial, VERDICT_REJECT, "nothing shows a call through a pointer");
    if (ladder_row(walker, site, RUNG_SIGNAL))
        return VERDICT_ACCEPT;
    switch (arrival_at(walker, site)) {
    case ARRIVAL_NO_CALL:
        if (may_return_without_call(trial))
            return VERDICT_ACCEPT;
        return object(trial, is_guess ? VERDICT_REJECT : VERDICT_DOUBT, "the return address does not follow a call");
    case ARRIVAL_UNREADABLE:
        /* Execute-only code cannot be checked, but it is known to be code. */
        if (site->code == CODE_PRESENT && (!is_guess || trial->rung >= RUNG_FRAME_POINTER))
            return VERDICT_ACCEPT;
        return object(trial, is_guess ? VERDICT_REJECT : VERDICT_DOUBT,
                      "the code at the return address cannot be read");
    case ARRIVAL_DIRECT_CALL:
        if (judge_checks_reach(walker->arch, trial->rung, row) && !call_reaches(walker, trial->callee->site, site))
            return object(trial, VERDICT_REJECT, "the call before the return address cannot lead here");
        return VERDICT_ACCEPT;
    default:
        return VERDICT_ACCEPT;
    }
}

static enum verdict check_stack(const struct trial *trial, const struct row *row)
{
    const struct unspool_arch *arch = trial->walker->arch;
    uint64_t sp = trial->caller->registers.value[arch->sp];
    if (!registers_has(&trial->callee->registers, arch->sp))
        return VERDICT_ACCEPT;
    int64_t moved = stack_depth(arch, trial->callee->registers.value[arch->sp], sp);
    bool is_guess = ladder_rung(trial->rung)->is_guess;
    if (moved < 0)
        return object(trial, is_guess ? VERDICT_REJECT : VERDICT_DOUBT, "the stack would move inward");
    /* Around a call to a helper, a function with no frame may keep its return address in its caller's. */
    struct rule place = row->return_address;
    bool needs_no_frame = place.kind == RULE_VALUE ||
                          (place.base == BASE_CFA && stack_depth(arch, 0, (uint64_t)(int64_t)place.offset) > 0);
    if (is_guess && moved == 0 && !trial->callee->location.exact && !needs_no_frame)
        return object(trial, VERDICT_REJECT, "the stack would stand still in a frame that made a call");
    if (is_guess && sp % MIN(arch->address_size, 4U))
        return object(trial, VERDICT_REJECT, "the stack would be misaligned");
    return VERDICT_ACCEPT;
}

static enum verdict enter_interrupted(const struct trial *trial, enum unspool_method method)
{
    struct unspool_walker *walker = trial->walker;
    struct frame *caller = trial->caller;
    caller->location = (struct location){arch_interrupted_at(walker->arch, &caller->registers), true};
    /* The trap overwrote what an outer handler had left there. */
    caller->registers.known &= ~BIT(walker->arch->trap_return_address);
    caller->usable = caller->registers.known;
    caller->inexact_sp = false;
    caller->method = method;
    caller->site = ladder_site(walker, caller->location);
    return VERDICT_ACCEPT;
}

/* Where the ABI keeps a back chain, the first frame's link in it is null. */
static bool ends_back_chain(const struct trial *trial)
{
    const struct unspool_arch *arch = trial->walker->arch;
    const struct unspool_memory *memory = &trial->walker->memory;
    uint64_t first, beyond;
    return arch->frame_layout_count && arch->frame_layouts->back_chain &&
           memory_read_integer(memory, arch, trial->callee->registers.value[arch->sp], arch->address_size, &first) &&
           first == trial->caller->registers.value[arch->sp] &&
           memory_read_integer(memory, arch, first, arch->address_size, &beyond) && beyond == 0;
}

static bool may_return_to_zero(const struct trial *trial)
{
    const struct frame *callee = trial->callee;
    /* A runtime that starts a coroutine plants a return address that follows no call, with nothing beneath it. */
    if (trial->rung == RUNG_CFI && !callee->location.exact &&
        arrival_at(trial->walker, callee->site) == ARRIVAL_NO_CALL)
        return true;
    return ends_back_chain(trial) || is_under_entry_point(trial->walker, callee->location);
}

static enum verdict enter_caller(const struct trial *trial, const struct row *row)
{
    struct unspool_walker *walker = trial->walker;
    const struct unspool_arch *arch = walker->arch;
    struct frame *caller = trial->caller;
    uint64_t *pc = &caller->registers.value[arch->pc];
    caller->location = (struct location){arch_code_pointer(arch, *pc, trial->callee->location.at.mode), false};
    *pc = caller->location.at.address;
    if (*pc == 0 && may_return_to_zero(trial))
        return end(trial, UNSPOOL_END_OUTERMOST, NULL);
    if (*pc == 0)
        return object(trial, VERDICT_REJECT, "the return address is zero");
    caller->method = ladder_rung(trial->rung)->method;
    caller->site = ladder_site(walker, caller->location);
    enum verdict stack = check_stack(trial, row);
    if (stack == VERDICT_REJECT)
        return stack;
    if (is_planted_by_scheduler(trial))
        return end(trial, UNSPOOL_END_OUTERMOST, NULL);
    enum verdict call = check_call(trial, row);
    return MAX(stack, call);
}

static enum verdict cross_frame(const struct trial *trial, const struct row *row)
{
    struct unspool_walker *walker = trial->walker;
    if (row->flags & (ROW_SIGNAL_FRAME | ROW_EXCEPTION_FRAME))
        return enter_interrupted(trial,
                                 row->flags & ROW_SIGNAL_FRAME ? UNSPOOL_METHOD_SIGNAL : UNSPOOL_METHOD_EXCEPTION);
    const char *why = NULL;
    switch (walker->arch->cross_exception
                ? walker->arch->cross_exception(&walker->memory, &trial->caller->registers, &why)
                : CROSSING_NONE) {
    case CROSSING_DONE:
        return enter_interrupted(trial, UNSPOOL_METHOD_EXCEPTION);
    case CROSSING_OUTERMOST:
        return end(trial, UNSPOOL_END_OUTERMOST, NULL);
    case CROSSING_FAILED:
        return end(trial, UNSPOOL_END_NO_METHOD, why);
    default:
        return enter_caller(trial, row);
    }
}

static enum verdict try_row(const struct trial *trial, const struct row *row)
{
    struct unspool_walker *walker = trial->walker;
    struct outcome *outcome = trial->outcome;
    enum status status = row_apply(walker->arch, row, &walker->memory, trial->callee, trial->caller, &outcome->cfa);
    outcome->row = row;
    outcome->rung = trial->rung;
    outcome->has_cfa = status == STATUS_OK && !(row->flags & ROW_INEXACT_CFA);
    if (row->return_address.kind == RULE_UNDEFINED)
        return end(trial, UNSPOOL_END_OUTERMOST, NULL);
    if (ladder_rung(trial->rung)->is_guess && judge_sees_context_switch(walker->arch, row)) {
        outcome->has_cfa = false;
        return end(trial, UNSPOOL_END_NO_METHOD,
                   "the code is switching stacks, and has overwritten its return address");
    }
    if (status == STATUS_OK)
        return cross_frame(trial, row);
    if (status == STATUS_ABSENT)
        return object(trial, VERDICT_REJECT, "the row needs a register that is not known");
    if (status != STATUS_UNREADABLE)
        return object(trial, VERDICT_REJECT, "the row's expression cannot be evaluated");
    /* One table entry may cover both sides of a clone, and so lead off the start of a new thread's stack. */
    const struct row *emulated =
        trial->rung == RUNG_CFI ? ladder_row(walker, trial->callee->site, RUNG_FROM_START) : NULL;
    if (ladder_rung(trial->rung)->is_firm && !(emulated && emulated->return_address.kind == RULE_UNDEFINED))
        return end(trial, UNSPOOL_END_UNREADABLE, "the stack that holds the return address cannot be read");
    return object(trial, VERDICT_REJECT, "the row leads to memory that cannot be read");
}

/* Helpers that build their caller's frame share their tails, so only the call says how much stack one has taken. */
static void follow_helper_call(const struct trial *trial, const struct row *row)
{
    struct unspool_walker *walker = trial->walker;
    const struct site *call = trial->caller->site;
    if (ladder_rung(trial->rung)->method != UNSPOOL_METHOD_EMULATION || row->return_address.kind != RULE_VALUE ||
        call->arrival != ARRIVAL_DIRECT_CALL || call->call_link == walker->arch->link)
        return;
    if (emulate_from_call(&walker->emulator, call->call_target, call->call_link, trial->callee->location,
                          &walker->proposed) == STATUS_OK &&
        try_row(trial, &walker->proposed) != VERDICT_ACCEPT) {
        *trial->outcome = (struct outcome){0};
        try_row(trial, row);
    }
}

static void give_up(struct outcome *outcome)
{
    outcome->end = UNSPOOL_END_NO_METHOD;
    outcome->detail = "no table, emulation or frame pointer describes this frame";
    outcome->row = NULL;
    outcome->has_cfa = false;
    /* The last rungs are tried on any frame, so that they failed says little. */
    for (enum rung rung = RUNG_LIKELY_BAD_CALL; rung-- > 0;)
        if (outcome->objections[rung])
            outcome->detail = outcome->objections[rung];
}

void judge_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller,
                       struct outcome *outcome)
{
    *outcome = (struct outcome){0};
    struct trial trial = {walker, callee, caller, outcome, 0, false};
    enum rung doubted = RUNG_COUNT;
    for (; trial.rung < RUNG_COUNT; trial.rung++) {
        const struct rung_info *info = ladder_rung(trial.rung);
        if (info->applies && !info->applies(walker->arch, callee))
            continue;
        const struct row *row = ladder_row(walker, callee->site, trial.rung);
        enum verdict verdict = row ? try_row(&trial, row) : VERDICT_REJECT;
        if (verdict == VERDICT_ACCEPT)
            follow_helper_call(&trial, row);
        if (verdict == VERDICT_ACCEPT || (verdict == VERDICT_END && doubted == RUNG_COUNT))
            return;
        if (verdict == VERDICT_DOUBT)
            doubted = MIN(doubted, trial.rung);
        /* A frame pointer may have been left by an older frame, so it cannot overrule a table that is only unusual. */
        if (doubted != RUNG_COUNT && trial.rung + 1 == RUNG_FRAME_POINTER)
            break;
    }
    if (doubted == RUNG_COUNT) {
        give_up(outcome);
        return;
    }
    *outcome = (struct outcome){0};
    trial.rung = doubted;
    trial.lenient = true;
    try_row(&trial, ladder_row(walker, callee->site, doubted));
}
