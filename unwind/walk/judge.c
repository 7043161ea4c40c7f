/* The one judge of every rung's rows. It knows a rung by its traits alone. A short trace with its reason is better than
 * an invented frame. */
#include "unwind/generated/generated.h"
#include "unwind/walk/calls.h"
#include "unwind/walk/roots.h"
#include "unwind/walk/windows.h"

struct trial {
    struct unspool_walker *walker;
    const struct frame *callee;
    struct frame *caller;
    const struct rung_info *rung;
    const struct row *row;
};

static const struct verdict accepted = {.ruling = RULING_ACCEPT};

static struct verdict reject(const char *objection)
{
    return (struct verdict){RULING_REJECT, .reason = objection};
}

/* What refutes a guess is only unusual in a table. */
static struct verdict distrust(const struct trial *trial, const char *objection)
{
    return (struct verdict){trial->rung->is_guess ? RULING_REJECT : RULING_UNUSUAL, .reason = objection};
}

static struct verdict of_return_address(struct verdict verdict)
{
    verdict.blames_return_address = true;
    return verdict;
}

static struct verdict end(enum unspool_end why, const char *detail)
{
    return (struct verdict){RULING_END, .end = why, .reason = detail};
}

static struct verdict outermost(enum root root)
{
    return (struct verdict){RULING_END, .end = UNSPOOL_END_OUTERMOST, .root = root};
}

bool judge_sees_context_switch(const struct unspool_arch *arch, const struct row *row)
{
    return row->cfa.kind == RULE_SAVED && row->cfa.base < REGISTER_LIMIT &&
           (row_scratch_registers(arch) & BIT(row->cfa.base)) && row->return_address.kind == RULE_VALUE &&
           row->return_address.base == arch->link;
}

/* A table that saves scratch registers may belong to a function that throws an exception by overwriting its own frame,
 * and one that says where SP is, or finds the frame by a scratch register, to one that is about to leave it. */
static bool may_give_destination(const struct unspool_arch *arch, const struct row *row)
{
    return (row->described & BIT(arch->sp)) || row_counts_from_scratch(arch, row) || row_saves_scratch(arch, row);
}

bool judge_is_strict(const struct unspool_arch *arch, const struct rung_info *rung, const struct row *row)
{
    return rung->is_guess || may_give_destination(arch, row);
}

static bool is_generated(const struct trial *trial, const struct site *site)
{
    const struct unspool_module *module =
        space_module_at(trial->walker->space, location_lookup_address(site->location));
    return site->code == CODE_PRESENT && (!module || module_is_code_list(module));
}

static struct verdict check_direct_call(const struct trial *trial)
{
    static const char objection[] = "the call before the return address cannot lead here";
    struct unspool_walker *walker = trial->walker;
    struct site *caller = trial->caller->site;
    if (judge_is_strict(walker->arch, trial->rung, trial->row))
        return call_reaches(walker, caller, trial->callee->site) ? accepted : reject(objection);
    /* Only emulation can tell a stale table from code that was patched, so without it a table is believed. */
    if (!trial->rung->is_table || !(walker->rungs & UNSPOOL_RUNG_EMULATION) ||
        call_enters(walker, caller, trial->callee->site))
        return accepted;
    return (struct verdict){walker->admits_no_doubt ? RULING_REJECT : RULING_UNPROVEN, .reason = objection};
}

static bool can_read(const struct unspool_walker *walker, const struct site *site)
{
    uint8_t byte;
    return memory_read(walker->code.memory, location_lookup_address(site->location), &byte, sizeof byte);
}

/* With no memory map, a reader that has the callee's code has all of a process's. A chip's ROM may be missing. */
static bool is_outside_code(const struct trial *trial, const struct site *site)
{
    const struct unspool_walker *walker = trial->walker;
    return site->code == CODE_ABSENT ||
           (site->code == CODE_POSSIBLE && !code_is_bare_metal(&walker->code) && !can_read(walker, site) &&
            can_read(walker, trial->callee->site) && !ladder_is_trampoline(trial->walker, trial->caller->site));
}

static enum ruling first_ruling(struct unspool_walker *walker, const struct frame *frame, bool by_emulation);
static bool resumes_soundly(struct unspool_walker *walker, struct frame *caller, bool by_emulation);

/* Go pushes the pc of a goroutine that it preempts or makes panic, as if the code there had made a call. */
static bool is_pushed_by_go(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    const struct unspool_module *module = space_module_at(walker->space, trial->caller->location.at.address);
    return trial->rung->is_guess && trial->rung->is_firm && trial->caller != &walker->beyond && module &&
           module_layout(module)->is_go && resumes_soundly(walker, trial->caller, true);
}

/* A throw copies the return address of the frame that it is going to over its own. After a call through a pointer, only
 * the next step can show that: the address does not belong with this SP. */
static struct verdict check_indirect_call(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    bool is_misplaced = row_saves_scratch(walker->arch, trial->row) && trial->caller != &walker->beyond &&
                        first_ruling(walker, trial->caller, true) == RULING_REJECT;
    return is_misplaced ? end(UNSPOOL_END_NO_METHOD, "a throw has overwritten the return address") : accepted;
}

/* Whether the code before the return address could have made this call. */
static struct verdict check_call(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    const struct rung_info *rung = trial->rung;
    struct site *site = trial->caller->site;
    if (is_outside_code(trial, site))
        return reject("the return address is not in code");
    if (rung->needs_pointer_call && (site->code != CODE_PRESENT || call_arrival(walker, site) != ARRIVAL_INDIRECT_CALL))
        return reject("nothing shows a call through a pointer");
    /* The landing pad that a throw is going to may do no more than a coroutine's end does. */
    if (ladder_is_trampoline(walker, site) || (!may_give_destination(walker->arch, trial->row) &&
                                               root_is_planted(walker, rung, trial->callee, trial->caller)))
        return accepted;
    switch (call_arrival(walker, site)) {
    case ARRIVAL_NO_CALL:
        /* An interpreter that is itself generated code pushes its return addresses by hand. */
        if ((rung->knows_whole_frame && is_generated(trial, trial->callee->site) && is_generated(trial, site)) ||
            is_pushed_by_go(trial))
            return accepted;
        return (struct verdict){judge_is_strict(walker->arch, rung, trial->row) ? RULING_REJECT : RULING_UNUSUAL,
                                .reason = "the return address does not follow a call"};
    case ARRIVAL_UNREADABLE:
        /* Execute-only code cannot be checked, but it is known to be code. */
        if (site->code == CODE_PRESENT && (!rung->is_guess || rung->reads_no_code))
            return accepted;
        return distrust(trial, "the code at the return address cannot be read");
    case ARRIVAL_DIRECT_CALL:
        return check_direct_call(trial);
    default:
        return check_indirect_call(trial);
    }
}

static struct verdict check_stack(const struct trial *trial)
{
    const struct unspool_arch *arch = trial->walker->arch;
    uint64_t sp = trial->caller->registers.value[arch->sp];
    if (!registers_has(&trial->callee->registers, arch->sp))
        return accepted;
    int64_t moved = stack_depth(arch, trial->callee->registers.value[arch->sp], sp);
    if (moved < 0 && (trial->rung->reads_no_code || !ladder_has_left_stack(trial->walker, trial->callee->site)))
        return distrust(trial, "the stack would move inward");
    if (!trial->rung->is_guess)
        return accepted;
    /* Around a call to a helper, a function with no frame may keep its return address in its caller's. */
    struct rule place = trial->row->return_address;
    bool needs_no_frame = place.kind == RULE_VALUE ||
                          (place.base == BASE_CFA && stack_depth(arch, 0, (uint64_t)(int64_t)place.offset) > 0);
    if (moved == 0 && !trial->callee->location.exact && !needs_no_frame)
        return reject("the stack would stand still in a frame that made a call");
    return sp % MIN(arch->address_size, 4U) ? reject("the stack would be misaligned") : accepted;
}

static struct verdict enter_interrupted(const struct trial *trial, enum unspool_method method)
{
    struct unspool_walker *walker = trial->walker;
    struct frame *caller = trial->caller;
    caller->location = ladder_interrupted_at(walker, &caller->registers);
    /* The trap overwrote what an outer handler had left there. */
    caller->registers.known &= ~BIT(walker->arch->trap_return_address);
    caller->usable = caller->registers.known;
    caller->inexact_sp = false;
    caller->method = method;
    caller->site = ladder_site(walker, caller->location);
    return accepted;
}

static bool is_called_directly(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    struct site *call = trial->caller->site;
    return call && call_arrival(walker, call) == ARRIVAL_DIRECT_CALL &&
           emulate_from_call(&walker->emulator, call->call_target, call->call_link, trial->callee->location,
                             &walker->compared) == STATUS_OK;
}

static struct verdict enter_caller(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    const struct unspool_arch *arch = walker->arch;
    struct frame *caller = trial->caller;
    uint64_t *pc = &caller->registers.value[arch->pc];
    caller->location = (struct location){arch_code_pointer(arch, *pc, trial->callee->location.at.mode), false};
    *pc = caller->location.at.address;
    caller->method = trial->rung->method;
    caller->site = *pc ? ladder_site(walker, caller->location) : NULL;
    if (trial->rung->needs_direct_call && !is_called_directly(trial))
        return reject("no direct call is known to lead here");
    struct verdict stack = *pc ? check_stack(trial) : accepted;
    if (stack.ruling == RULING_REJECT)
        return stack;
    enum root root = root_by_caller(walker, trial->rung, trial->callee, caller);
    if (root)
        return outermost(root);
    /* Start-up code clears the link before it jumps, so there a zero is no sign that the table was right after all. */
    if (!*pc && trial->rung->refutes_table && trial->row->return_address.kind == RULE_VALUE)
        return end(UNSPOOL_END_NO_METHOD, "the return address is zero");
    struct verdict call = of_return_address(*pc ? check_call(trial) : reject("the return address is zero"));
    return call.ruling >= stack.ruling ? call : stack;
}

static struct verdict cross_frame(const struct trial *trial)
{
    struct unspool_walker *walker = trial->walker;
    if (trial->row->flags & (ROW_SIGNAL_FRAME | ROW_EXCEPTION_FRAME))
        return enter_interrupted(trial, trial->row->flags & ROW_SIGNAL_FRAME ? UNSPOOL_METHOD_SIGNAL
                                                                             : UNSPOOL_METHOD_EXCEPTION);
    const char *why = NULL;
    switch (walker->arch->cross_exception
                ? walker->arch->cross_exception(&walker->memory, &trial->caller->registers, &why)
                : CROSSING_NONE) {
    case CROSSING_DONE:
        return enter_interrupted(trial, UNSPOOL_METHOD_EXCEPTION);
    case CROSSING_OUTERMOST:
        return outermost(ROOT_RESET);
    case CROSSING_FAILED:
        return end(UNSPOOL_END_NO_METHOD, why);
    default:
        return enter_caller(trial);
    }
}

static struct verdict judge_failure(const struct trial *trial, enum status status)
{
    if (status == STATUS_ABSENT)
        return reject("the row needs a register that is not known");
    if (status != STATUS_UNREADABLE)
        return reject("the row's expression cannot be evaluated");
    enum root root = root_by_unreadable_stack(trial->walker, trial->rung, trial->callee);
    if (root)
        return outermost(root);
    if (trial->rung->is_firm)
        return end(UNSPOOL_END_UNREADABLE, "the stack that holds the return address cannot be read");
    return reject("the row leads to memory that cannot be read");
}

static enum status apply(const struct trial *trial, uint64_t *cfa)
{
    struct unspool_walker *walker = trial->walker;
    const struct frame *callee = trial->callee;
    uint64_t sp;
    if (trial->rung->find_sp) {
        if (!trial->rung->find_sp(walker, callee, trial->row, &sp))
            return STATUS_ABSENT;
        walker->placed = *callee;
        walker->placed.registers.value[walker->arch->sp] = sp;
        walker->placed.inexact_sp = false;
        callee = &walker->placed;
    }
    return row_apply(walker->arch, trial->row, &walker->memory, callee, trial->caller, cfa);
}

/* Fills in the trial's caller, and changes nothing else. */
static struct verdict try_row(const struct trial *trial)
{
    uint64_t cfa = 0;
    enum status status = apply(trial, &cfa);
    enum root root = root_by_row(trial->rung, trial->row);
    bool is_switching = trial->rung->is_guess && judge_sees_context_switch(trial->walker->arch, trial->row);
    struct verdict verdict;
    if (root)
        verdict = outermost(root);
    else if (is_switching)
        verdict = end(UNSPOOL_END_NO_METHOD, "the code is switching stacks, and has overwritten its return address");
    else
        verdict = status == STATUS_OK ? cross_frame(trial) : judge_failure(trial, status);
    verdict.rung = trial->rung;
    verdict.row = trial->row;
    verdict.cfa = cfa;
    verdict.has_cfa = status == STATUS_OK && !is_switching && !(trial->row->flags & ROW_INEXACT_CFA);
    verdict.return_address = status == STATUS_OK ? trial->caller->registers.value[trial->walker->arch->pc] : 0;
    return verdict;
}

/* Helpers that build their caller's frame share their tails, so only the call says how much stack one has taken. */
static struct verdict follow_helper_call(struct trial trial, struct verdict verdict)
{
    struct unspool_walker *walker = trial.walker;
    const struct site *call = trial.caller->site;
    if (!(walker->rungs & UNSPOOL_RUNG_EMULATION) || trial.row->return_address.kind != RULE_VALUE ||
        call->arrival != ARRIVAL_DIRECT_CALL || call->call_link == walker->arch->link ||
        emulate_from_call(&walker->emulator, call->call_target, call->call_link, trial.callee->location,
                          &walker->compared) != STATUS_OK)
        return verdict;
    struct trial from_call = trial;
    from_call.row = site_cache_row(&walker->cache, site_cache_keep_row(&walker->cache, &walker->compared));
    struct verdict better = try_row(&from_call);
    if (better.ruling != RULING_ACCEPT)
        return try_row(&trial);
    if (better.cfa != verdict.cfa)
        trial.caller->method = UNSPOOL_METHOD_EMULATION;
    return better;
}

/* How the first table, or firm guess, rules on a frame's own caller; RULING_UNUSUAL if there is none. */
static enum ruling first_ruling(struct unspool_walker *walker, const struct frame *frame, bool by_emulation)
{
    for (enum rung rung = 0; rung < RUNG_COUNT; rung++) {
        struct trial trial = {walker, frame, &walker->beyond, ladder_rung(rung), NULL};
        bool is_heard = trial.rung->is_table || (by_emulation && trial.rung->is_firm && trial.rung->family);
        if (is_heard && (trial.row = ladder_row(walker, frame->site, rung))) {
            struct verdict verdict = try_row(&trial);
            return verdict.ruling == RULING_ACCEPT || verdict.root ? RULING_ACCEPT : RULING_REJECT;
        }
    }
    return RULING_UNUSUAL;
}

/* A runtime may push an address that no call would leave: Go does, to preempt a goroutine or to make it panic. The code
 * there is yet to run, as after an interrupt. Damage can leave one too, but then the stack does not go on from it. */
static bool resumes_soundly(struct unspool_walker *walker, struct frame *caller, bool by_emulation)
{
    struct site *as_return = caller->site;
    caller->location.exact = true;
    caller->site = ladder_site(walker, caller->location);
    enum ruling ruling = first_ruling(walker, caller, by_emulation);
    if (ruling != RULING_ACCEPT) {
        caller->location.exact = false;
        caller->site = as_return;
    }
    return by_emulation ? ruling == RULING_ACCEPT : ruling != RULING_REJECT;
}

/* Lets a table stand after all, since no rung did better. */
static bool reinstate(struct trial trial, struct verdict *verdict)
{
    trial.rung = verdict->rung;
    trial.row = verdict->row;
    try_row(&trial);
    verdict->ruling = RULING_ACCEPT;
    verdict->reason = NULL;
    return trial.caller->site->arrival != ARRIVAL_NO_CALL || resumes_soundly(trial.walker, trial.caller, false);
}

static struct verdict give_up(const struct outcome *outcome)
{
    for (enum rung rung = 0; rung < RUNG_COUNT; rung++)
        if (outcome->objections[rung] && !ladder_rung(rung)->is_last_resort)
            return end(UNSPOOL_END_NO_METHOD, outcome->objections[rung]);
    return end(UNSPOOL_END_NO_METHOD, "no table, emulation or frame pointer describes this frame");
}

/* Whether a rung may still be heard, when an earlier one's verdict stands unless it is overruled. */
static bool may_overrule(const struct rung_info *rung, const struct verdict *standing)
{
    if (standing->ruling == RULING_END)
        return rung->doubts_frame_pointer;
    /* A frame pointer may have been left by an older frame, so it cannot overrule a table that is only unusual. */
    return standing->ruling != RULING_UNUSUAL || !rung->reads_no_code;
}

static bool gives_same_caller(const struct verdict *a, const struct verdict *b)
{
    return a->has_cfa && b->has_cfa && a->cfa == b->cfa && a->return_address == b->return_address;
}

void judge_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller,
                       struct outcome *outcome)
{
    *outcome = (struct outcome){0};
    if (arch_windows(walker->arch)) {
        outcome->verdict = windows_find_caller(walker, callee, caller);
        return;
    }
    struct trial trial = {walker, callee, caller, NULL, NULL};
    struct verdict standing = {.ruling = RULING_REJECT};
    for (enum rung rung = 0; rung < RUNG_COUNT; rung++) {
        trial.rung = ladder_rung(rung);
        if (!may_overrule(trial.rung, &standing) ||
            (trial.rung->applies && !trial.rung->applies(walker->arch, callee)) ||
            !(trial.row = ladder_row(walker, callee->site, rung)))
            continue;
        if ((outcome->objections[rung] = trial.rung->barrier))
            break;
        struct verdict verdict = try_row(&trial);
        bool is_first = standing.ruling == RULING_REJECT;
        if (verdict.ruling == RULING_ACCEPT || (is_first && verdict.end && verdict.end != UNSPOOL_END_UNREADABLE)) {
            outcome->verdict = verdict.end ? verdict : follow_helper_call(trial, verdict);
            return;
        }
        outcome->objections[rung] = verdict.reason;
        if (!outcome->firmest.rung && trial.rung->is_firm)
            outcome->firmest = verdict;
        if (is_first)
            standing = verdict;
        /* The code agrees with the table, so it is the call that is not what it seems: it may have been patched. */
        else if (standing.ruling == RULING_UNPROVEN && !trial.rung->reads_no_code &&
                 gives_same_caller(&standing, &verdict))
            standing.ruling = RULING_UNUSUAL;
    }
    bool stands = standing.ruling == RULING_END || (standing.ruling == RULING_UNUSUAL && reinstate(trial, &standing));
    outcome->verdict = stands ? standing : give_up(outcome);
}
