#include "unwind/walk/chains.h"

#include "unwind/emulate/stack_pointer.h"
#include "unwind/walk/calls.h"

#include <stdlib.h>

enum {
    PROLOGUE_LIMIT = 192, /* instructions before a function's first call */
    LONG_CHAIN = 8,       /* frames; a chain of this many that breaks has met more damage, and is not tried again */
    SHORT_CHAIN = 3,
    STUB_SIZE = 16,
    PLACING_LIMIT = 5,
    REBASING_REACH = 128, /* from a realigned SP to the CFA */
};

/* Where the frame lies that a saved return address belongs to. */
struct placing {
    uint64_t sp;
    bool inexact_sp;
    bool by_callee;        /* whose row is in the walker's `compared` */
    unsigned pointer;      /* the frame pointer, or REGISTER_NONE */
    uint64_t pointer_slot; /* where it was saved; 0 if it still holds its value */
};

/* It may be asked for in the middle of a walk, whose own sites go when the cache is emptied. */
static struct site *find_site(struct unspool_walker *walker, struct location location)
{
    if (site_cache_make_room(&walker->cache)) {
        walker->current->site = ladder_site(walker, walker->current->location);
        walker->next->site = ladder_site(walker, walker->next->location);
    }
    return ladder_site(walker, location);
}

bool chain_callee(struct unspool_walker *walker, struct location call, struct code_point *callee)
{
    struct site *site = find_site(walker, call);
    if (call.exact || call_arrival(walker, site) < ARRIVAL_DIRECT_CALL || site->call_link != walker->arch->link)
        return false;
    *callee = site->call_target;
    return (site->arrival == ARRIVAL_DIRECT_CALL || emulate_call_target(&walker->emulator, call, callee)) &&
           emulate_follow_stub(&walker->emulator, callee);
}

bool chain_calls_stub_at(struct unspool_walker *walker, struct location call, struct location location)
{
    struct site *site = find_site(walker, call);
    return !call.exact && call_arrival(walker, site) == ARRIVAL_DIRECT_CALL &&
           location.at.address - site->call_target.address < STUB_SIZE;
}

/* Whether the code runs straight to a return, as a pc thunk does. */
static bool is_straight_leaf(struct unspool_walker *walker, struct code_point at)
{
    const struct instruction *next = &walker->instruction;
    for (unsigned count = 0; count < PROLOGUE_LIMIT; count++) {
        if (code_decode(&walker->code, at, &walker->instruction) != STATUS_OK)
            return false;
        if (next->flow != FLOW_NEXT)
            return next->flow == FLOW_RETURN && next->condition == CONDITION_ALWAYS;
        at = (struct code_point){at.address + next->length, next->next_mode};
    }
    return false;
}

/* The return address of the first call that needs the function's frame. */
static bool find_first_call(struct unspool_walker *walker, struct code_point start, struct location *location)
{
    struct instruction next;
    *location = (struct location){start, false};
    for (unsigned count = 0; count < PROLOGUE_LIMIT; count++) {
        if (code_decode(&walker->code, location->at, &next) != STATUS_OK)
            return false;
        struct code_point target = {next.target, next.target_mode};
        bool jumps = next.flow == FLOW_JUMP && next.condition == CONDITION_ALWAYS && target.address != start.address;
        location->at = (struct code_point){instruction_end(location->at.address, &next), next.next_mode};
        if (jumps && count < PROLOGUE_LIMIT / 8)
            location->at = target;
        else if (instruction_is_call(&next) && next.link == walker->arch->link &&
                 (next.flow != FLOW_CALL || (target.address - location->at.address > 4 &&
                                             (next.link != REGISTER_NONE || !is_straight_leaf(walker, target)))))
            return true;
    }
    return false;
}

/* The row of the function that was called, at the first call that it makes; or NULL. */
static const struct row *callee_row(struct unspool_walker *walker, struct location call, struct location *location)
{
    struct row *row = &walker->compared;
    struct code_point callee;
    return chain_callee(walker, call, &callee) && find_first_call(walker, callee, location) &&
                   emulate_from_call(&walker->emulator, callee, walker->arch->link, *location, row) == STATUS_OK &&
                   row->return_address.kind == RULE_SAVED && row->return_address.base == BASE_CFA
               ? row
               : NULL;
}

bool chain_callee_size(struct unspool_walker *walker, struct location call, struct deepest_frame *frame)
{
    struct code_point callee;
    struct location location;
    int32_t first = 0;
    if (!chain_callee(walker, call, &callee) || !emulate_deepest_frame(&walker->emulator, callee, frame))
        return false;
    /* No block begins after a call that never returns. */
    if (callee_row(walker, call, &location) && emulate_frame_size(&walker->emulator, location, &first))
        frame->size = MAX(frame->size, (uint64_t)llabs(first));
    return frame->size > (uint64_t)arch_call_pushes(walker->arch);
}

static bool is_saved_in_frame(struct rule rule)
{
    return rule.kind == RULE_SAVED && rule.base == BASE_CFA && !rule.addend;
}

struct saves chain_saves(const struct unspool_arch *arch, const struct row *row, uint64_t cfa)
{
    int32_t first = INT32_MAX;
    uint64_t saved = 0, words = 0;
    FOR_EACH_BIT (reg, row->described & arch->preserved) {
        if (is_saved_in_frame(row->rules[reg])) {
            saved |= BIT(reg);
            first = MIN(first, row->rules[reg].offset);
        }
    }
    FOR_EACH_BIT (reg, saved) {
        uint64_t word = (uint64_t)((int64_t)row->rules[reg].offset - first) / arch->address_size;
        words |= word < 64 ? UINT64_C(1) << word : 0;
    }
    return (struct saves){arch_wrap(arch, cfa + (uint64_t)(int64_t)first), words};
}

/* Realignment loses the distance from SP to the frame pointer, but it is short. */
static bool find_frame_pointer(struct unspool_walker *walker, struct rule cfa, uint64_t rebased_sp)
{
    const struct unspool_arch *arch = walker->arch;
    struct frame *frame = walker->current;
    struct outcome outcome = {.verdict.end = UNSPOOL_END_NO_METHOD};
    walker->mend = NULL;
    frame->usable |= BIT(cfa.base);
    for (int64_t distance = arch->address_size; distance <= REBASING_REACH && outcome.verdict.end;
         distance += arch->address_size) {
        int64_t offset = (arch->stack_grows_up ? -distance : distance) - cfa.offset;
        registers_set(&frame->registers, cfa.base, arch_wrap(arch, rebased_sp + (uint64_t)offset));
        walk_judge_current(walker, walker->next, &outcome);
    }
    walker->mend = chain_mend;
    if (outcome.verdict.end) {
        frame->usable &= ~BIT(cfa.base);
        frame->registers.known &= ~BIT(cfa.base);
    }
    return !outcome.verdict.end;
}

bool chain_mend(struct unspool_walker *walker, const struct row *row)
{
    struct frame *frame = walker->current;
    struct rule cfa = row->cfa;
    uint64_t lost = walker->arch->preserved & ~frame->registers.known;
    struct call_registers code;
    if (frame->location.exact || frame->inexact_sp || !lost ||
        !emulate_registers_at_call(&walker->emulator, frame->location, frame->registers.value[walker->arch->sp], &code))
        return false;
    FOR_EACH_BIT (reg, code.fixed.known & lost)
        registers_set(&frame->registers, (unsigned)reg, code.fixed.value[reg]);
    frame->usable |= code.fixed.known;
    if (code.rebased_sp && cfa.kind == RULE_VALUE && (lost & ~code.fixed.known & BIT(cfa.base)))
        return find_frame_pointer(walker, cfa, code.rebased_sp);
    return code.fixed.known & lost;
}

static const struct frame_layout *layout_in_mode(const struct unspool_arch *arch, uint32_t mode)
{
    for (unsigned i = 0; i < arch->frame_layout_count; i++)
        if ((mode & arch->frame_layouts[i].mode_mask) == arch->frame_layouts[i].mode)
            return &arch->frame_layouts[i];
    return NULL;
}

/* The callee shows how far from its CFA it saves the link. Failing that, most functions save it where a frame record
 * has it, or else in the outermost word of their frame. */
static unsigned list_placings(struct unspool_walker *walker, struct location location, uint64_t slot,
                              struct placing placings[PLACING_LIMIT])
{
    const struct unspool_arch *arch = walker->arch;
    const struct frame_layout *layout = layout_in_mode(arch, location.at.mode);
    struct placing plain = {.pointer = layout && !layout->back_chain ? layout->frame_pointer : REGISTER_NONE};
    struct location inner;
    const struct row *row = callee_row(walker, location, &inner);
    unsigned count = 0;
    if (row)
        placings[count++] = (struct placing){slot - (uint64_t)(int64_t)row->return_address.offset, .by_callee = true,
                                             .pointer = plain.pointer};
    bool is_fixed = layout && !layout->inexact_cfa;
    plain.sp = slot + (uint64_t)(int64_t)(is_fixed ? layout->cfa_offset - layout->return_offset : arch->address_size);
    if (plain.pointer != REGISTER_NONE) {
        placings[count] = plain;
        placings[count].inexact_sp = layout->inexact_cfa;
        placings[count++].pointer_slot =
            slot + (uint64_t)(int64_t)(layout->saved_pointer_offset - layout->return_offset);
    }
    if (plain.pointer != REGISTER_NONE && !is_fixed) {
        placings[count] = placings[count - 1];
        placings[count++].inexact_sp = false;
    }
    placings[count++] = plain;
    if (plain.pointer != REGISTER_NONE)
        placings[count++] = (struct placing){.sp = plain.sp, .pointer = REGISTER_NONE};
    return count;
}

static void restore(struct unspool_walker *walker, struct frame *frame, unsigned reg, uint64_t slot)
{
    uint64_t value;
    frame->registers.known &= ~BIT(reg);
    if (memory_read_integer(&walker->memory, walker->arch, slot, walker->arch->address_size, &value))
        registers_set(&frame->registers, reg, value);
}

/* The registers that the callee did not save were saved in frames that are lost. A frame pointer may not have been. */
static void begin_chain(struct unspool_walker *walker, const struct frame *last, struct location location,
                        struct placing placing, struct chain *chain)
{
    const struct unspool_arch *arch = walker->arch;
    const struct row *row = &walker->compared;
    struct frame *frame = &chain->first;
    *frame = (struct frame){.registers = last->registers,
                            .location = location,
                            .method = UNSPOOL_METHOD_SEARCH,
                            .inexact_sp = placing.inexact_sp};
    frame->registers.known &= arch->ambient | (placing.by_callee ? 0 : BIT(placing.pointer));
    if (placing.pointer_slot)
        restore(walker, frame, placing.pointer, placing.pointer_slot);
    chain->saves = placing.by_callee ? chain_saves(arch, row, placing.sp) : (struct saves){0};
    FOR_EACH_BIT (reg, placing.by_callee ? row->described & arch->preserved : 0)
        if (is_saved_in_frame(row->rules[reg]))
            restore(walker, frame, (unsigned)reg, placing.sp + (uint64_t)(int64_t)row->rules[reg].offset);
    registers_set(&frame->registers, arch->sp, arch_wrap(arch, placing.sp));
    registers_set(&frame->registers, arch->pc, location.at.address);
    frame->usable = frame->registers.known;
}

static bool leads_to_root(struct unspool_walker *walker, struct chain *chain)
{
    struct unspool_frame frame = {0};
    size_t count = 0;
    walk_resume(walker, &chain->first, SIZE_MAX);
    while (unspool_walk_step(walker, &frame))
        /* Nothing has borne the first frame out, so its caller has to be an ordinary one. */
        if (++count == 2 && frame.exact_pc && frame.method != UNSPOOL_METHOD_SIGNAL)
            return false;
    chain->length = count;
    chain->has_weak_root = false;
    if (walker->end != UNSPOOL_END_OUTERMOST && count >= LONG_CHAIN && frame.has_sp &&
        stack_depth(walker->arch, chain->slot, frame.sp) > 0)
        chain->broke_at = frame.sp;
    if (walker->end != UNSPOOL_END_OUTERMOST || count >= SHORT_CHAIN)
        return walker->end == UNSPOOL_END_OUTERMOST;
    struct outcome outcome;
    walk_judge_current(walker, walker->next, &outcome);
    enum root root = outcome.verdict.root;
    chain->has_weak_root = root == ROOT_BACK_CHAIN || root == ROOT_UNDER_ENTRY_POINT || root == ROOT_PLANTED;
    return true;
}

static bool may_be_live_return(struct unspool_walker *walker, struct location location)
{
    if (space_code_at(walker->space, location.at.address, NULL) != CODE_PRESENT)
        return false;
    struct site *site = find_site(walker, location);
    if (call_arrival(walker, site) < ARRIVAL_DIRECT_CALL)
        return ladder_is_trampoline(walker, site);
    /* A live frame's callee has made a call of its own. */
    return site->arrival != ARRIVAL_DIRECT_CALL || !is_straight_leaf(walker, site->call_target);
}

bool chain_try(struct unspool_walker *walker, const struct frame *last, uint64_t slot, uint64_t word,
               struct chain *chain)
{
    struct location location = {arch_code_pointer(walker->arch, word, last->location.at.mode), false};
    chain->slot = slot;
    chain->broke_at = 0;
    if (!may_be_live_return(walker, location))
        return false;
    struct function function;
    chain->may_be_pointer =
        function_by_symbol(&walker->emulator, location.at, &function) && function.start.address == location.at.address;
    struct placing placings[PLACING_LIMIT];
    unsigned count = list_placings(walker, location, slot, placings);
    for (unsigned i = 0; i < count; i++) {
        begin_chain(walker, last, location, placings[i], chain);
        if (leads_to_root(walker, chain))
            return true;
    }
    return false;
}
