#include "unwind/walk/rivals.h"

#include "unwind/emulate/stack_pointer.h"

#include <stdlib.h>

enum {
    CLEAR_LEAD = 2,          /* in weight, for one chain to win over another */
    MIDDLE_WEIGHT_LIMIT = 4, /* an old chain hangs together as well as a live one */
    LARGE_FRAME = 1024,
    REGISTER_CHECK_LIMIT =
        6, /* frames; further out, the emulator is likelier to have missed a path than the frame to be old */
    PADDING_SIZE = 16, /* that keeps SP aligned above pushed arguments */
};

/* Whether the frame of a call's callee reaches into the damage, as that of the first live frame's must. */
enum fit {
    FIT_MISSES,
    FIT_UNKNOWN,
    FIT_MEETS,
};

static enum fit fit_of(struct contest *contest, const struct rival_frame *frame)
{
    const struct unspool_arch *arch = contest->walker->arch;
    struct deepest_frame callee;
    if (frame->inexact_sp || !chain_callee_size(contest->walker, frame->location, &callee))
        return FIT_UNKNOWN;
    /* Some ABIs keep a function's return address in its caller's frame. */
    if (arch->frame_layout_count && (arch->frame_layouts->back_chain || arch->stack_grows_up))
        callee.size -= MIN(callee.size, (uint64_t)abs(arch->frame_layouts->return_offset));
    if (stack_depth(arch, contest->intact_from, frame->sp) <= (int64_t)callee.size)
        return FIT_MEETS;
    return callee.may_be_more ? FIT_UNKNOWN : FIT_MISSES;
}

static enum tie tie_of(struct unspool_walker *walker, struct location call, struct location running)
{
    struct code_point callee;
    if (!chain_callee(walker, call, &callee))
        return TIE_UNKNOWN;
    enum reach reach = emulate_reach(&walker->emulator, callee, walker->arch->link, running);
    if (reach == REACH_YES)
        return TIE_PROVEN;
    /* A call that has since been bound leaves the frames of the loader that bound it. */
    bool is_elsewhere =
        code_module_at(&walker->code, callee.address) != code_module_at(&walker->code, running.at.address);
    return reach == REACH_NO || is_elsewhere ? TIE_REFUTED : TIE_DOUBTFUL;
}

static void drop_before(struct rival *rival, unsigned index)
{
    rival->live_from = MAX(rival->live_from, index);
}

/* Something has since been written where this frame's callee saved registers, so that callee has returned. The frame
 * itself stands if its call may be running another function. */
static void refute_callee(struct rival *rival, unsigned index)
{
    drop_before(rival, index + (index == 0 || rival->frames[index].tie == TIE_PROVEN));
}

static bool is_intact(const struct contest *contest, struct saves saves)
{
    const struct unspool_arch *arch = contest->walker->arch;
    uint64_t last = saves.start + (uint64_t)(63 - __builtin_clzll(saves.words | 1)) * arch->address_size;
    return saves.words && stack_depth(arch, contest->intact_from, arch->stack_grows_up ? last : saves.start) >= 0;
}

static bool saves_hold(const struct unspool_arch *arch, struct saves saves, uint64_t slot)
{
    uint64_t word = (slot - saves.start) / arch->address_size;
    return word < 64 && (saves.words >> word & 1);
}

/* Where the registers of the walker's frame have come from. */
struct origins {
    uint64_t saved;                  /* those that were read from a frame of the chain */
    uint8_t callers[REGISTER_LIMIT]; /* for each, the frame whose callee saved it */
};

/* Compares the registers that callees have saved with what the code of the walker's frame put in them. */
static void check_registers(struct unspool_walker *walker, struct rival *rival, const struct origins *origins)
{
    const struct rival_frame *frame = &rival->frames[rival->count];
    const struct unspool_registers *found = &walker->current->registers, *outer = &walker->next->registers;
    uint64_t saved = origins->saved & found->known & walker->arch->preserved;
    struct call_registers code;
    if (frame->location.exact || frame->inexact_sp || !saved ||
        !emulate_registers_at_call(&walker->emulator, frame->location, frame->sp, &code))
        return;
    uint64_t passed_on = walker->end == UNSPOOL_END_NONE ? code.unchanged & outer->known : 0;
    FOR_EACH_BIT (reg, (code.fixed.known | passed_on) & saved) {
        bool is_fixed = code.fixed.known & BIT(reg);
        if (found->value[reg] == (is_fixed ? code.fixed.value[reg] : outer->value[reg]))
            rival->frames[origins->callers[reg]].is_confirmed |= is_fixed;
        else if (code.is_certain && rival->count < REGISTER_CHECK_LIMIT)
            refute_callee(rival, origins->callers[reg]);
    }
}

/* What the row of the walker's frame says of its caller, which is frame `index`. */
static struct rival_frame describe_caller(struct unspool_walker *walker, unsigned index, struct origins *origins)
{
    const struct unspool_arch *arch = walker->arch;
    struct rival_frame caller = {0};
    struct outcome outcome;
    walk_judge_current(walker, walker->next, &outcome);
    const struct row *row = outcome.verdict.row;
    if (!row || !outcome.verdict.has_cfa) {
        origins->saved = 0;
        return caller;
    }
    if (row->return_address.kind == RULE_SAVED && row->return_address.base == BASE_CFA)
        caller.slot = arch_wrap(arch, outcome.verdict.cfa + (uint64_t)(int64_t)row->return_address.offset);
    caller.saves = chain_saves(arch, row, outcome.verdict.cfa);
    origins->saved |= row->described;
    FOR_EACH_BIT (reg, row->described)
        origins->callers[reg] = (uint8_t)index;
    return caller;
}

static void examine(struct contest *contest, const struct chain *chain, struct rival *rival)
{
    struct unspool_walker *walker = contest->walker;
    struct rival_frame next = {.slot = chain->slot, .saves = chain->saves};
    struct origins origins = {.saved = is_intact(contest, chain->saves) ? chain->first.registers.known : 0};
    struct unspool_frame step;
    *rival = (struct rival){.chain = *chain};
    walk_resume(walker, &chain->first, SIZE_MAX);
    for (; rival->count < RIVAL_FRAMES && unspool_walk_step(walker, &step); rival->count++) {
        struct rival_frame *frame = &rival->frames[rival->count];
        *frame = next;
        frame->location = walker->current->location;
        frame->sp = step.sp;
        frame->inexact_sp = !step.has_sp;
        frame->tie = rival->count ? tie_of(walker, frame->location, frame[-1].location) : TIE_UNKNOWN;
        if (frame->tie == TIE_REFUTED)
            drop_before(rival, rival->count);
        check_registers(walker, rival, &origins);
        next = describe_caller(walker, rival->count + 1, &origins);
    }
}

/* Where arguments are pushed, the padding above them keeps the return address of an earlier call that had fewer. The
 * later call's own may then be what was overwritten. */
static bool may_be_in_padding(struct contest *contest, const struct rival_frame *frame)
{
    struct emulator *emulator = &contest->walker->emulator;
    struct code_point start;
    int32_t size;
    struct deepest_frame deepest;
    uint64_t pushed = PADDING_SIZE;
    if (!arch_call_pushes(contest->walker->arch) || frame->is_confirmed)
        return false;
    if (emulate_sound_start(emulator, frame->location, &start) &&
        emulate_frame_size(emulator, frame->location, &size) && emulate_deepest_frame(emulator, start, &deepest))
        pushed = deepest.size - MIN(deepest.size, (uint64_t)size);
    return pushed && frame->sp - pushed <= contest->intact_from;
}

static void drop_doubtful(struct contest *contest, struct rival *rival)
{
    /* The function that was called explains the stack as well as one that it might have jumped to. */
    for (unsigned i = rival->live_from + 1; i < rival->count; i++)
        if (rival->frames[i].tie == TIE_DOUBTFUL && fit_of(contest, &rival->frames[i]) == FIT_MEETS)
            drop_before(rival, i);
    if (rival->live_from >= rival->count)
        return;
    /* A callee that ends short of the damage has returned, unless it is itself what the next frame is running. */
    if (rival->live_from + 1 < rival->count && rival->frames[rival->live_from + 1].tie != TIE_PROVEN &&
        fit_of(contest, &rival->frames[rival->live_from]) == FIT_MISSES &&
        fit_of(contest, &rival->frames[rival->live_from + 1]) != FIT_MISSES)
        drop_before(rival, rival->live_from + 1);
    const struct rival_frame *first = &rival->frames[rival->live_from];
    enum fit fit = fit_of(contest, first);
    bool is_borne_out = rival->live_from + 1 < rival->count ? first[1].tie == TIE_PROVEN : fit == FIT_MEETS;
    if (rival->chain.has_weak_root && (rival->live_from || !is_borne_out || fit == FIT_MISSES))
        drop_before(rival, rival->count);
    else if ((rival->chain.may_be_pointer && !rival->live_from && !is_borne_out) || may_be_in_padding(contest, first))
        drop_before(rival, rival->live_from + 1);
}

static bool has_frame(const struct rival *rival, const struct rival_frame *wanted)
{
    for (const struct rival_frame *frame = rival->frames; frame < rival->frames + rival->count; frame++)
        if (frame->location.at.address == wanted->location.at.address &&
            (frame->sp == wanted->sp || frame->inexact_sp || wanted->inexact_sp))
            return true;
    return false;
}

/* The index of the first of a's frames that b has too, or a's count. */
static unsigned first_shared(const struct rival *a, const struct rival *b)
{
    unsigned index = 0;
    while (index < a->count && !has_frame(b, &a->frames[index]))
        index++;
    return index;
}

static bool calls_running_function(struct contest *contest, const struct rival *rival, unsigned index)
{
    struct unspool_walker *walker = contest->walker;
    struct location running = contest->last->location;
    struct code_point own, other;
    return chain_calls_stub_at(walker, rival->frames[index].location, running) ||
           tie_of(walker, rival->frames[index].location, running) == TIE_PROVEN ||
           (index && emulate_sound_start(&walker->emulator, running, &own) &&
            emulate_sound_start(&walker->emulator, rival->frames[index - 1].location, &other) &&
            own.address == other.address);
}

/* With a wild SP, the running function's frame lies further out than it seems to. What comes before its caller is what
 * returned calls have left. Gives whether such a caller has been found, in this chain or an earlier one. */
static bool seek_running_caller(struct contest *contest, struct rival *rival)
{
    struct rival *best = &contest->best;
    unsigned index = rival->count;
    while (index && !calls_running_function(contest, rival, index - 1))
        index--;
    if (!index)
        return contest->has_running_caller;
    if (!contest->has_running_caller) {
        *best = *rival;
        best->live_from = index - 1;
    } else if (!has_frame(best, &rival->frames[index - 1])) {
        drop_before(best, MIN(first_shared(best, rival), best->count - 1));
    }
    return contest->has_running_caller = true;
}

bool contest_begin(struct contest *contest, const struct chain *chain)
{
    examine(contest, chain, &contest->best);
    drop_doubtful(contest, &contest->best);
    if (contest->best.live_from >= chain->length)
        return false;
    if (contest->doubts_sp)
        seek_running_caller(contest, &contest->best);
    return true;
}

bool contest_knows_slot(const struct contest *contest, uint64_t slot)
{
    for (unsigned i = 0; i < contest->best.count; i++)
        if (contest->best.frames[i].slot == slot)
            return true;
    return false;
}

/* Live frames were written last. So a frame is old if another chain's return address lies where it saved a register. */
static void refute_by_age(struct contest *contest, struct rival *rival, const struct rival *other)
{
    unsigned end = first_shared(rival, other), other_end = first_shared(other, rival), before = rival->live_from;
    for (unsigned i = 0; i <= end && i < rival->count; i++)
        for (unsigned k = other->live_from; k < other_end; k++)
            if (other->frames[k].slot != rival->frames[i].slot &&
                saves_hold(contest->walker->arch, rival->frames[i].saves, other->frames[k].slot))
                refute_callee(rival, i);
    if (rival->live_from != before)
        drop_doubtful(contest, rival);
}

/* How much speaks for a chain's frames before `end`, where it joins its rival. Its two ends count most. */
static int weight(struct contest *contest, const struct rival *rival, unsigned end)
{
    static const int by_tie[] = {[TIE_DOUBTFUL] = -1, [TIE_PROVEN] = 1};
    static const int by_fit[] = {[FIT_MISSES] = -3, [FIT_MEETS] = 3};
    const struct rival_frame *first = &rival->frames[rival->live_from];
    enum fit fit = fit_of(contest, first);
    bool is_far = stack_depth(contest->walker->arch, contest->intact_from, first->sp) > LARGE_FRAME;
    int ends = by_fit[fit == FIT_UNKNOWN && is_far ? FIT_MISSES : fit], middle = 0;
    for (unsigned i = rival->live_from; i < end; i++)
        middle += 1 + rival->frames[i].is_confirmed + (i > rival->live_from ? by_tie[rival->frames[i].tie] : 0);
    if (end < rival->count)
        ends += rival->frames[end].is_confirmed + 3 * by_tie[rival->frames[end].tie];
    return ends + MIN(middle, MIDDLE_WEIGHT_LIMIT);
}

void contest_enter(struct contest *contest, const struct chain *chain)
{
    struct rival *best = &contest->best, *other = &contest->other;
    examine(contest, chain, other);
    drop_doubtful(contest, other);
    if (contest->doubts_sp && other->live_from < chain->length && seek_running_caller(contest, other))
        return;
    refute_by_age(contest, best, other);
    refute_by_age(contest, other, best);
    unsigned best_end = first_shared(best, other), other_end = first_shared(other, best);
    if (other->live_from >= other_end || best->is_tied)
        return;
    int lead =
        best->live_from >= best_end ? -CLEAR_LEAD : weight(contest, best, best_end) - weight(contest, other, other_end);
    if (abs(lead) < CLEAR_LEAD && best_end < best->count) {
        drop_before(best, best_end);
        best->is_tied = true;
    } else if (lead < 0) {
        *best = *other;
    }
}

/* If SP is wild after all, the running function was called through a pointer, and zeros are merely unused stack. */
static bool settle_without_caller(struct contest *contest, struct rival *best)
{
    if (best->live_from < best->count && fit_of(contest, &best->frames[best->live_from]) == FIT_MISSES &&
        fit_of(contest, best->frames) == FIT_MISSES)
        return false;
    if (contest->is_zeroed && best->count > 1 && best->frames[1].tie != TIE_PROVEN)
        drop_before(best, 1);
    return true;
}

bool contest_result(struct contest *contest, struct frame *first, uint64_t *slot)
{
    struct rival *best = &contest->best;
    struct unspool_walker *walker = contest->walker;
    struct unspool_frame step;
    if ((contest->doubts_sp && !contest->has_running_caller && !settle_without_caller(contest, best)) ||
        best->live_from >= best->chain.length)
        return false;
    walk_resume(walker, &best->chain.first, SIZE_MAX);
    for (unsigned i = 0; i < best->live_from; i++)
        unspool_walk_step(walker, &step);
    *first = *walker->next;
    first->method = UNSPOOL_METHOD_SEARCH;
    *slot = best->live_from < best->count ? best->frames[best->live_from].slot : 0;
    *slot = *slot ? *slot : first->registers.value[walker->arch->sp];
    return true;
}
