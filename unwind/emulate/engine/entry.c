#include "unwind/emulate/engine/entry.h"

#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/forward.h"
#include "unwind/emulate/engine/graph.h"
#include "unwind/emulate/engine/linkage.h"
#include "unwind/emulate/engine/rows.h"
#include "unwind/emulate/engine/unreached_blocks.h"

enum {
    /* How many tail calls are followed for evidence, where a function has none of its own. */
    IMPRESSION_ROUNDS = 8,
};

void entry_forget(struct emulator *emulator)
{
    emulator->kept = NULL;
    emulator->scratch->used = emulator->scratch_floor;
}

static void settle(struct run *run)
{
    do {
        run_start_again(run);
        run_enter_function(run);
        run_flow_to(run, run->function.start, EDGE_PLAIN);
        run_drain(run);
        if (!run->restart && run->arch->callee_pops && run->evidence.unbalanced && !run->infers_pops)
            run->infers_pops = run->restart = true;
        /* A table that is read past its end leads anywhere. */
        if (!run->restart && run->first_switch && evidence_has_fault(run->evidence) && !run->doubts_tables)
            run->doubts_tables = run->restart = true;
    } while (run->restart && !run->exhausted);
}

static bool is_entry_point(const struct run *run)
{
    uint64_t entry = run->module ? module_layout(run->module)->entry : 0;
    return entry &&
           arch_code_pointer(run->arch, entry, run->function.start.mode).address == run->function.start.address;
}

static uint64_t key_of(const struct emulator *emulator, const struct function *function)
{
    return memo_mix(memo_mix(site_cache_key(emulator->cache, FACT_START, function->start), function->end),
                    function->link << 1 | function->is_guess);
}

static bool is_kept(const struct emulator *emulator, const struct function *function)
{
    return emulator->kept && emulator->kept_key == key_of(emulator, function) &&
           emulator->kept->arch == emulator->code->arch && !emulator->kept->exhausted;
}

struct run *entry_run(struct emulator *emulator, const struct function *function)
{
    if (is_kept(emulator, function))
        return emulator->kept;
    entry_forget(emulator);
    struct run *run = run_create(emulator, RUN_FROM_ENTRY, function);
    if (!run)
        return NULL;
    run->is_root = is_entry_point(run);
    run->is_profiling_hook = linkage_names_profiling_hook(run->arch, function->name);
    settle(run);
    /* Old linkers give a library the start of its text as an entry point. */
    if (run->is_root && run->evidence.returns && !code_is_bare_metal(emulator->code)) {
        run->is_root = false;
        settle(run);
    }
    run->settled = !run->exhausted;
    while (!run->is_root && !evidence_suffices(run->evidence) && run->round < IMPRESSION_ROUNDS &&
           run_follow_deferred(run))
        continue;
    run->first_impression = run->evidence;
    emulator->kept = run;
    emulator->kept_key = key_of(emulator, function);
    return run;
}

struct run *entry_run_or_guess(struct emulator *emulator, const struct function *function)
{
    struct function guess = *function;
    guess.is_guess = true;
    return is_kept(emulator, &guess) && !emulator->kept->was_cut_short ? emulator->kept : entry_run(emulator, function);
}

/* The node that covers a location, and the key under which it does. */
static struct node *find_node(struct run *run, struct location location, uint64_t *key)
{
    struct code_point at = location.at;
    unsigned tags[3] = {location.exact ? CONDITION_ALWAYS : TAG_RETURN_ADDRESS};
    unsigned count = 1;
    if (location.exact && (at.mode & MODE_IN_DELAY_SLOT)) {
        /* A branch that always skips its slot is described as having none, and stands in for it. */
        if (run_node_at(run, at.address, TAG_DELAY_SLOT) || !(at.mode & MODE_NULLIFIED))
            tags[0] = TAG_DELAY_SLOT;
        else
            at.address -= run->arch->instruction_alignment;
    } else if (location.exact) {
        at.address += at.mode & MODE_NULLIFIED ? run->arch->instruction_alignment : 0;
        tags[count++] = TAG_DELAY_SLOT;
        const struct instruction *instruction = &run->instruction;
        if (run->arch->condition_holds && code_decode(run->emulator->code, at, &run->instruction) == STATUS_OK &&
            (instruction->traits & TRAIT_PREDICATED)) {
            bool holds = !(at.mode & MODE_CONDITION_KNOWN) ||
                         run->arch->condition_holds(instruction->condition, at.mode >> MODE_CONDITION_SHIFT & 15);
            tags[count++] = instruction->condition ^ !holds;
        }
    }
    for (unsigned i = 0; i < count; i++) {
        struct node *node = run_node_at(run, at.address, tags[i]);
        *key = place_key(at.address, tags[i]);
        if (node)
            return node;
    }
    return NULL;
}

bool entry_reaches(struct run *run, struct location location, enum effort effort)
{
    uint64_t key;
    const struct node *node;
    if (!run->settled)
        return false;
    while (!(node = find_node(run, location, &key))) {
        bool went_on = effort >= EFFORT_JUMPS && run_follow_deferred(run);
        if (!went_on && (effort < EFFORT_INTERIOR || !unreached_enter_next(run, effort)))
            return false;
    }
    /* An earlier question may have taken the run further than this one allows. */
    if (effort == EFFORT_NEAR)
        return node->round == 0;
    uint32_t limit = effort == EFFORT_JUMPS      ? run->first_unreached_round
                     : effort == EFFORT_INTERIOR ? run->first_trailing_round
                                                 : 0;
    return (!limit || node->round < limit) && (!run->exhausted || node->round < run->round);
}

bool entry_replay(struct run *run, struct location location)
{
    uint64_t key;
    struct node *node = find_node(run, location, &key);
    if (!node)
        return false;
    /* Padding after a call is covered by the block that follows it. */
    if (key >> 5 < zero_extend(node->place.at.address, 59)) {
        state_restore(&run->state, run->arch, node->state);
        return true;
    }
    return run_replay(run, node, key);
}

enum status entry_row(struct run *run, struct location location, struct row *row)
{
    uint64_t key;
    const struct node *node = find_node(run, location, &key);
    return entry_replay(run, location) ? entry_state_row(run, node, location, row) : STATUS_ABSENT;
}

enum status entry_state_row(struct run *run, const struct node *node, struct location location, struct row *row)
{
    bool is_new_thread =
        (run->state.history.marks & MARK_AFTER_CLONE) && forward_outlook(run->emulator, location) != OUTLOOK_MAY_RETURN;
    bool is_inside = function_holds(&run->function, location_lookup_address(location));
    if (is_new_thread || (run->is_root && (node->round == 0 || is_inside))) {
        row_begin(row, rule_undefined(), rule_undefined(), 0);
        return STATUS_OK;
    }
    return run->is_root ? STATUS_ABSENT : run_invert(run, row);
}
