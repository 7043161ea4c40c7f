#include "unwind/sweep/harvest.h"

#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/unreached_blocks.h"
#include "unwind/emulate/starts/candidates.h"

#include <stdlib.h>

struct block_place {
    uint64_t address;
    struct node *node;
};

void harvest_add_lead(struct sweep *sweep, struct lead lead)
{
    uint64_t address = lead.start.address;
    unsigned marks = claims_marks(&sweep->claims, address);
    if (!(marks & BYTE_WANTED) || (lead.kind == LEAD_JUMP && (marks & BYTE_CLAIMED)))
        return;
    static const uint8_t marks_of[] = {[LEAD_CALL] = BYTE_QUEUED | BYTE_START,
                                       [LEAD_JUMP] = BYTE_QUEUED,
                                       [LEAD_TRESPASS] = BYTE_QUEUED,
                                       [LEAD_SUSPICION] = 0};
    sweep_mark(sweep, address, marks_of[lead.kind]);
    if (!(marks & BYTE_QUEUED))
        sweep->claims.failed |= !ARRAY_ADD(&sweep->leads, lead);
}

static bool is_pristine(const struct run *run, const struct kept_state *state)
{
    const struct unspool_arch *arch = run->arch;
    uint64_t owed = (arch->preserved & ~arch->ambient & ~BIT(arch->global_pointer)) | BIT(arch->sp);
    FOR_EACH_BIT (reg, (owed | BIT(run->function.link)) & arch_all_registers(arch))
        if (!value_is_initial(state->registers[reg], (unsigned)reg))
            return false;
    return true;
}

static bool is_inside(const struct run *run, uint64_t address)
{
    return address >= run->function.start.address && address < (run->function.end ? run->function.end : run->highest);
}

/* Code that is entered as a function is gets a run of its own, which keeps the sweep linear. */
static bool leaves_for(struct sweep *sweep, const struct run *run, struct code_point target,
                       const struct kept_state *state)
{
    if (is_inside(run, target.address) || run->is_root)
        return run->is_root && !function_holds(&run->function, target.address);
    if (!is_pristine(run, state))
        return false;
    harvest_add_lead(sweep, (struct lead){target, run->function.link, LEAD_JUMP, sweep->owner});
    return true;
}

/* To judge a start, the engine may already have followed tail calls. Gives the first round that did, or none. */
static uint32_t first_foreign_round(struct sweep *sweep, const struct run *run)
{
    uint32_t first = UINT32_MAX;
    for (const struct node *node = run->newest; node && node->round > 0; node = node->previous) {
        bool begins_round = !node->previous || node->previous->round != node->round;
        if (begins_round && !node->withdrawn && leaves_for(sweep, run, node->place.at, node->state))
            first = node->round;
    }
    return first;
}

static void follow_own_edges(struct sweep *sweep, struct run *run, bool has_left)
{
    while (run->deferred && !run->exhausted) {
        const struct deferred_edge *edge = run->deferred;
        bool is_foreign = has_left && !is_inside(run, edge->source);
        bool is_taken = edge->edge == EDGE_GUESSED && (claims_marks(&sweep->claims, edge->target.address) & BYTE_START);
        if (is_foreign || is_taken || (edge->edge == EDGE_DISTANT && leaves_for(sweep, run, edge->target, edge->state)))
            run->deferred = edge->next;
        else
            run_follow_deferred(run);
    }
}

static void amend(struct sweep *sweep, struct range bytes, uint32_t row)
{
    claims_add(&sweep->claims, bytes, sweep->owner, row, true);
}

/* A table cannot ask for the flags, so where the two paths differ it had better say nothing. */
static bool is_second_path(struct sweep *sweep, struct run *run, const struct sighting *sighting)
{
    uintptr_t first = (uintptr_t)map_get(&sweep->predicated, sighting->bytes.start);
    if (!first || first - 1 == sweep->row)
        return first;
    amend(sweep, sighting->bytes, NO_ROW);
    if (sweep->options->observe)
        sweep->options->observe(sweep->options->context, run, &(struct sighting){.bytes = sighting->bytes});
    return true;
}

static bool may_claim(struct sweep *sweep, struct range bytes)
{
    unsigned first = claims_marks(&sweep->claims, bytes.start), last = claims_marks(&sweep->claims, bytes.end - 1);
    if (!(first & last & BYTE_WANTED))
        return false;
    if (range_holds(sweep->overridden, bytes.start) && bytes.start > sweep->overridden.start && (first & BYTE_START))
        sweep->overridden.end = bytes.start;
    return !((first | last) & BYTE_CLAIMED) || range_holds(sweep->overridden, bytes.start);
}

/* The instruction that a linker puts after a call, to restore the global pointer, is there even if the call never
 * returns. */
static void claim_restore(struct sweep *sweep, const struct run *run, struct code_point after)
{
    const struct instruction *next = &sweep->instruction;
    if (sweep->arch->global_pointer == REGISTER_NONE || run_node_at(run, after.address, CONDITION_ALWAYS) ||
        !sweep_is_open(sweep, after.address) || code_decode(&sweep->code, after, &sweep->instruction) != STATUS_OK)
        return;
    if (next->operation_count == 1 && next->operations->kind == OPERATION_LOAD &&
        next->operations->reg == sweep->arch->global_pointer && next->operations->base == sweep->arch->sp)
        claims_add(&sweep->claims, (struct range){after.address, after.address + next->length}, sweep->owner,
                   sweep->row, false);
}

static void doubt(struct sweep *sweep, struct code_point start, uint64_t end, bool is_shared)
{
    sweep->claims.failed |= !ARRAY_ADD(&sweep->doubts, (struct doubt){start, end, sweep->owner, is_shared});
}

static void see(void *context, struct run *run, const struct sighting *sighting)
{
    struct sweep *sweep = context;
    uint32_t before = sweep->row;
    if (!sighting->is_as_before)
        sweep->row = sighting->row ? row_pool_add(&sweep->chart->rows, sighting->row) : NO_ROW;
    if (sighting->kind == SIGHTING_CALL) {
        const struct instruction *call = &run->instruction;
        if (call->flow == FLOW_CALL)
            harvest_add_lead(sweep,
                             (struct lead){{call->target, call->target_mode}, call->link, LEAD_CALL, sweep->owner});
        if (sweep->row != before && sweep->claimed_end == sighting->bytes.end)
            amend(sweep, sighting->bytes, sweep->row);
        if (sweep->claimed_end == sighting->bytes.end)
            claim_restore(sweep, run, (struct code_point){sighting->bytes.end, sighting->mode});
        return;
    }
    if (sighting->kind == SIGHTING_PREDICATED && is_second_path(sweep, run, sighting))
        return;
    if (!may_claim(sweep, sighting->bytes)) {
        sweep->has_met_claim = true;
        return;
    }
    if (sweep->row == NO_ROW && sighting->kind == SIGHTING_PLAIN && !run->is_root && !run->has_clone)
        doubt(sweep, (struct code_point){sighting->bytes.start, sighting->mode}, sighting->bytes.end, false);
    claims_add(&sweep->claims, sighting->bytes, sweep->owner, sweep->row, false);
    sweep->claimed_end = sighting->bytes.end;
    if (sighting->kind == SIGHTING_PREDICATED) {
        void *row = (void *)((uintptr_t)sweep->row + 1); /* NOLINT(performance-no-int-to-ptr) */
        sweep->claims.failed |= !map_put(&sweep->predicated, sighting->bytes.start, row);
    }
    if (sweep->options->observe)
        sweep->options->observe(sweep->options->context, run, sighting);
}

static void mark_data(struct sweep *sweep, const struct run *run)
{
    for (const struct memo_entry *entry = run->memo.entries; entry < run->memo.entries + run->memo.capacity; entry++) {
        uint64_t address = entry->key >> 5 | (sweep->claims.hull.start & ~(UINT64_MAX >> 5));
        if (entry->value && entry->key == place_key(address, TAG_DATA) && range_holds(sweep->claims.hull, address) &&
            run_node_at(run, address, TAG_DATA))
            claims_mark(&sweep->claims, (struct range){address, address + run->arch->instruction_alignment},
                        BYTE_FILLER);
    }
}

static int by_address(const void *a, const void *b)
{
    const struct block_place *first = a, *second = b;
    if (first->address == second->address)
        return first->node->place.assumed - second->node->place.assumed;
    return first->address > second->address ? 1 : -1;
}

static void list_blocks(struct sweep *sweep, const struct run *run, uint32_t first_round, struct range foreign_rounds)
{
    sweep->blocks.count = 0;
    for (struct node *node = run->newest; node && node->round >= first_round; node = node->previous) {
        bool is_foreign = range_holds(foreign_rounds, node->round) && !is_inside(run, node->place.at.address);
        bool is_unfinished = run->exhausted && node->round == run->round && node->round > 0;
        if (!node->withdrawn && !is_foreign && !is_unfinished)
            sweep->claims.failed |= !ARRAY_ADD(&sweep->blocks, (struct block_place){node->place.at.address, node});
    }
    if (sweep->blocks.count)
        qsort(sweep->blocks.items, sweep->blocks.count, sizeof(struct block_place), by_address);
}

/* Where the end is not known, an earlier run can have taken this one's code only by running into its start. */
static struct range taken_from(const struct sweep *sweep, const struct run *run)
{
    uint64_t start = run->function.start.address;
    bool is_taken = claims_marks(&sweep->claims, start) & BYTE_CLAIMED;
    return (struct range){start, run->function.end ? run->function.end : is_taken ? run->highest : start};
}

/* A switch with no range check is read on into the next one's table, and so leads into the middle of a later function.
 * One that builds its own frame and returns takes that code back. */
static bool is_whole_by_itself(const struct run *run)
{
    struct evidence evidence = run->first_impression;
    bool has_frame = evidence.calls_soundly || run->lost_jump;
    return !run->function.end && has_frame && evidence.returns && !evidence_has_fault(evidence);
}

static void suspect_start(struct sweep *sweep, const struct run *run, const struct node *node)
{
    const struct unspool_arch *arch = sweep->arch;
    struct code_point at = node->place.at;
    bool is_padded = !run_node_at(run, at.address, TAG_RETURN_ADDRESS) &&
                     !(arch->global_pointer != REGISTER_NONE &&
                       run_node_at(run, at.address - arch->instruction_alignment, TAG_RETURN_ADDRESS));
    if (is_padded || (arch->link != REGISTER_NONE && code_decode(&sweep->code, at, &sweep->instruction) == STATUS_OK &&
                      candidate_begins_frame(arch, &sweep->instruction)))
        harvest_add_lead(sweep, (struct lead){at, arch->link, LEAD_SUSPICION, sweep->owner});
}

static void note_trespass(struct sweep *sweep, const struct run *run, const struct node *node)
{
    struct function other;
    if (!function_holds(&run->function, node->place.at.address) &&
        sweep_given_function(sweep, node->place.at, &other) && function_holds(&other, node->place.at.address))
        harvest_add_lead(sweep, (struct lead){other.start, other.link, LEAD_TRESPASS, sweep->owner});
}

void harvest_run(struct sweep *sweep, struct run *run, uint32_t owner, uint32_t first_round, bool is_certain)
{
    sweep->owner = owner;
    sweep->overridden = is_certain ? taken_from(sweep, run) : (struct range){0};
    struct range foreign_rounds = {0};
    if (first_round == 0)
        foreign_rounds = (struct range){first_foreign_round(sweep, run), run->round + UINT64_C(1)};
    do
        follow_own_edges(sweep, run, foreign_rounds.start < foreign_rounds.end);
    while (run->function.end && first_round == 0 && unreached_enter_next(run, EFFORT_INTERIOR));
    if (first_round == 0 && is_whole_by_itself(run))
        sweep->overridden = (struct range){run->function.start.address, run->highest};
    list_blocks(sweep, run, first_round, foreign_rounds);
    sweep->visit.see = see;
    sweep->visit.context = sweep;
    for (size_t i = 0; i < sweep->blocks.count; i++) {
        struct node *node = sweep->blocks.items[i].node;
        if (node->only_after_call && !function_holds(&run->function, node->place.at.address))
            suspect_start(sweep, run, node);
        if (run->function.end)
            note_trespass(sweep, run, node);
        sweep->claimed_end = 0;
        sweep->has_met_claim = false;
        visit_block(run, node, &sweep->visit);
        if (sweep->has_met_claim && sweep->visit.instruction.flow == FLOW_RETURN && !node->only_after_call &&
            !is_inside(run, node->place.at.address))
            doubt(sweep, node->place.at, sweep->visit.sighting.bytes.end, true);
    }
    if (first_round == 0 || run->arch->link != REGISTER_NONE)
        mark_data(sweep, run);
    map_free(&sweep->predicated);
}
