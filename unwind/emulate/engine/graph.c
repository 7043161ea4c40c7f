#include "unwind/emulate/engine/graph.h"

#include "unwind/emulate/engine/block.h"
#include "unwind/emulate/engine/memory.h"
#include "unwind/emulate/engine/visit.h"

#include <stdlib.h>
#include <string.h>

enum {
    RUN_FUEL = 600000, /* instructions; Python's interpreter loop takes about a fifth of this */
    FORWARD_FUEL = 30000,
    CALLEE_FUEL = 4000,
    STRAY_REACH = 256,
    DISTANT_FUEL = 20000, /* after this much, no further tail call is followed */
};

/* In the address of a SYMBOL_FRESH that a join made. */
static const uint64_t JOINED_BASE = UINT64_C(1) << 63;

void run_start_again(struct run *run)
{
    static const int64_t fuel[] = {[RUN_FROM_ENTRY] = RUN_FUEL,
                                   [RUN_FORWARD] = FORWARD_FUEL,
                                   [RUN_CALLEE] = CALLEE_FUEL,
                                   [RUN_SURVEY] = CALLEE_FUEL};
    memset(&run->memo, 0, offsetof(struct run, state) - offsetof(struct run, memo));
    run->emulator->scratch->used = run->graph_start;
    run->memo.arena = run->emulator->scratch;
    run->fuel = fuel[run->kind];
    run->other_link = REGISTER_NONE;
    run->address = run->function.start.address;
    run->highest = run->address;
    run->unreached_cursor = run->function.start;
    state_begin(&run->state, run->arch);
}

struct run *run_create(struct emulator *emulator, enum run_kind kind, const struct function *function)
{
    size_t arena_start = emulator->scratch->used;
    struct run *run = ARENA_NEW(emulator->scratch, struct run, 1);
    if (!run)
        return NULL;
    memset(run, 0, offsetof(struct run, memo));
    run->emulator = emulator;
    run->arch = emulator->code->arch;
    run->kind = kind;
    run->function = *function;
    run->module = code_module_at(emulator->code, function->start.address);
    run->arena_start = arena_start;
    run->graph_start = emulator->scratch->used;
    run_start_again(run);
    return run;
}

void run_destroy(struct run *run)
{
    run->emulator->scratch->used = run->arena_start;
}

void run_enter_function(struct run *run)
{
    const struct unspool_arch *arch = run->arch;
    struct state *state = &run->state;
    state_begin(state, arch);
    if (run->function.link == REGISTER_NONE)
        state->slots[state->slot_count++] = (struct slot){arch->sp, 0, value_symbolic(arch->pc, 0)};
    if (arch->entry_address != REGISTER_NONE)
        state->registers[arch->entry_address] = run_constant(run, arch_pointer_to(arch, run->function.start));
}

const struct correction *run_correction(const struct run *run, uint64_t call)
{
    for (unsigned i = 0; i < run->correction_count; i++)
        if (run->corrections[i].call == call)
            return &run->corrections[i];
    return NULL;
}

void run_correct(struct run *run, uint64_t call, bool never_returns)
{
    if (run->round > 0 || run->stop_key || run->correction_count == CORRECTION_LIMIT || run_correction(run, call))
        return;
    run->corrections[run->correction_count++] = (struct correction){call, never_returns};
    run->restart = true;
}

/* The queue is a skew heap. */
static struct node *merge(struct node *a, struct node *b)
{
    struct node *root = NULL;
    struct node **link = &root;
    while (a && b) {
        struct node *first = a->priority <= b->priority ? a : b;
        b = first == a ? b : a;
        a = first->children[1];
        first->children[1] = first->children[0];
        *link = first;
        link = &first->children[0];
    }
    *link = a ? a : b;
    return root;
}

/* Address order settles a function in few passes. A search for a return goes depth first, and crosses calls last. */
static uint64_t priority_of(const struct run *run, const struct node *node)
{
    uint64_t tier = node->only_after_call && !node->executed;
    if (run->kind == RUN_FROM_ENTRY)
        return tier << 62 | zero_extend(node->place.at.address, 62);
    tier += node->state->history.marks & MARK_UNSURE ? 2 : 0;
    return tier << 62 | (UINT32_MAX - run->node_count);
}

static void enqueue(struct run *run, struct node *node)
{
    if (node->queued)
        return;
    node->queued = true;
    node->priority = priority_of(run, node);
    node->children[0] = node->children[1] = NULL;
    run->queue = merge(run->queue, node);
}

struct node *run_node_at(const struct run *run, uint64_t address, unsigned tag)
{
    uint32_t place = memo_get(&run->memo, place_key(address, tag));
    struct node *node = place ? run_item(run, place) : NULL;
    return node && !node->withdrawn ? node : NULL;
}

static void cover(struct run *run, uint64_t address, unsigned tag, const struct node *node)
{
    memo_put(&run->memo, place_key(address, tag), run_place_of(run, node));
    run->exhausted |= run->memo.full;
}

bool run_mark(struct run *run, uint64_t address, unsigned tag)
{
    if (run->visit)
        return visit_mark(run, address, tag);
    if (run->stop_key) {
        run->finished |= run->stop_key == place_key(address, tag);
        return !run->finished;
    }
    const struct node *owner = run_node_at(run, address, tag);
    if ((run->kind == RUN_FROM_ENTRY || (tag == TAG_DATA && run->node)) && (!owner || owner->round == run->round))
        cover(run, address, tag, run->node);
    return true;
}

static bool leads(const struct node *node, struct place place)
{
    return node->place.at.address == place.at.address && node->place.assumed == place.assumed;
}

bool run_claim(struct run *run, struct place place)
{
    if (run->stop_key)
        return run_mark(run, place.at.address, place.assumed);
    const struct node *owner = run_node_at(run, place.at.address, place.assumed);
    if (owner && (leads(owner, place) || owner->round != run->round || run->kind != RUN_FROM_ENTRY)) {
        run_flow(run, place, EDGE_PLAIN);
        return false;
    }
    if (owner != run->node)
        cover(run, place.at.address, place.assumed, run->node);
    return true;
}

static struct node *add_node(struct run *run, struct place place, uint64_t after_call)
{
    struct node *node = ARENA_NEW(run->emulator->scratch, struct node, 1);
    struct kept_state *state = node ? state_keep(&run->state, run->arch, NULL, run->emulator->scratch) : NULL;
    if (!state) {
        run->exhausted = true;
        return NULL;
    }
    *node = (struct node){
        .place = place, .state = state, .previous = run->newest, .only_after_call = after_call, .round = run->round};
    run->newest = node;
    run->node_count++;
    cover(run, place.at.address, place.assumed, node);
    enqueue(run, node);
    return node;
}

/* Two paths may differ in SP, as after alloca, only if a frame pointer ties them together. */
static bool conflicts(const struct run *run, const struct kept_state *kept)
{
    const struct unspool_arch *arch = run->arch;
    struct value sp = run_sp(run);
    if (value_equal(kept->registers[arch->sp], sp) ||
        ((kept->history.marks | run->state.history.marks) & MARK_AFTER_CLONE))
        return false;
    FOR_EACH_BIT (reg, arch_all_registers(arch) & ~BIT(arch->sp))
        if (run_is_on_stack(run, run->state.registers[reg]) &&
            value_equal(run->state.registers[reg], kept->registers[reg]))
            return false;
    return true;
}

static void replace_state(struct run *run, struct node *node)
{
    struct kept_state *state = state_keep(&run->state, run->arch, node->state, run->emulator->scratch);
    run->exhausted |= !state;
    node->state = state ? state : node->state;
}

/* Settles a conflict by disbelieving a call's return, if one side came that way. False if neither did. */
static bool blame_call(struct run *run, struct node *node, enum edge edge)
{
    if (edge == EDGE_AFTER_CALL)
        return true;
    if (!node->only_after_call)
        return false;
    if (node->executed) {
        run_correct(run, node->only_after_call, true);
        return run->restart;
    }
    replace_state(run, node);
    node->only_after_call = 0;
    return true;
}

/* Paths meet only with their caller's registers in the same places. If one has saved a register that the other has yet
 * to, it ran on from a call that does not return. True if that settles the matter. */
static bool blame_call_for_saves(struct run *run, struct node *node, enum edge edge)
{
    /* Some ABIs follow each call with an instruction that reloads a register, so the edge can come a little later. */
    bool follows_call = edge == EDGE_AFTER_CALL || (run->node && run->node->only_after_call);
    uint64_t owed = (run->arch->preserved | BIT(run->function.link)) & ~BIT(run->arch->global_pointer);
    return (follows_call || node->only_after_call) && (state_join_losses(node->state, run->arch, &run->state) & owed) &&
           (follows_call || blame_call(run, node, edge));
}

/* Of two paths that are one word apart, the one that is short made a call that popped a word. */
static void blame_pop(struct run *run, const struct kept_state *kept)
{
    int64_t shortfall = (int64_t)(kept->registers[run->arch->sp].offset - run_sp(run).offset);
    const struct history *history = shortfall > 0 ? &run->state.history : &kept->history;
    run->evidence.unbalanced = true;
    if (run->infers_pops && llabs(shortfall) == run->arch->address_size && (history->marks & MARK_HAS_CALLED))
        run_correct(run, history->last_call, false);
}

bool run_has_varied_sp(const struct run *run)
{
    const struct symbol *base = run_symbol_of(run, run_sp(run), SYMBOL_FRESH);
    return base && !(base->address & JOINED_BASE);
}

/* A loop with a fixed count can move SP by an amount that the code knows and the run does not. A path that has lost its
 * frame in that way must really have the stack that the head of its own loop has. */
static bool has_lost_count(const struct run *run, const struct node *head)
{
    struct value sp = run_sp(run);
    return head->place.at.address < run->address && sp.symbol >= REGISTER_LIMIT &&
           (run_symbol(run, sp.symbol)->address & JOINED_BASE) &&
           !state_holds_frame(&run->state, run->arch, UINT64_MAX);
}

static void join(struct run *run, struct node *node, enum edge edge)
{
    const struct unspool_arch *arch = run->arch;
    struct value base = node->state->registers[arch->sp];
    struct value arriving = run_sp(run);
    if (node->awaits_stack) {
        node->awaits_stack = false;
        replace_state(run, node);
        return;
    }
    if (base.symbol != arriving.symbol && has_lost_count(run, node)) {
        if (state_join_registers(node->state, arch, &run->state))
            enqueue(run, node);
        return;
    }
    /* A block that is executed again may send a vaguer SP along an edge that it has already used. */
    bool is_comparable = !run->node || !run->node->executed || base.symbol == arriving.symbol;
    if (is_comparable && conflicts(run, node->state)) {
        if (arch->callee_pops && base.symbol == arriving.symbol &&
            (base.offset - arriving.offset) % arch->call_alignment)
            blame_pop(run, node->state);
        if (run->restart || blame_call(run, node, edge))
            return;
        run->evidence.unbalanced = true;
    }
    if (blame_call_for_saves(run, node, edge))
        return;
    if (edge != EDGE_AFTER_CALL)
        node->only_after_call = 0;
    if (!value_equal(base, arriving))
        base = run_fresh_base(run, node->place.at.address | JOINED_BASE);
    if (state_join(node->state, arch, &run->state, base))
        enqueue(run, node);
}

/* The block that ran through a new node will stop short next time, and bring its state as if for the first time. */
static void split(struct run *run, struct node *block, struct node *node)
{
    block->executed = false;
    enqueue(run, block);
    node->awaits_stack = run->node && block != run->node && has_lost_count(run, node);
    if (node->awaits_stack)
        enqueue(run, run->node);
}

static void defer(struct run *run, struct code_point target, enum edge edge)
{
    uint64_t key = memo_mix(edge, target.address);
    if (memo_get(&run->memo, key))
        return;
    struct deferred_edge *deferred = ARENA_NEW(run->emulator->scratch, struct deferred_edge, 1);
    struct kept_state *state = deferred ? state_keep(&run->state, run->arch, NULL, run->emulator->scratch) : NULL;
    if (!state) {
        run->exhausted = true;
        return;
    }
    memo_put(&run->memo, key, 1);
    *deferred = (struct deferred_edge){NULL, run->address, target, state, edge};
    *(run->deferred ? &run->last_deferred->next : &run->deferred) = deferred;
    run->last_deferred = deferred;
}

/* The block that a call falls into starts after any padding, which is where other edges will arrive. */
static struct code_point skip_padding(struct run *run, struct code_point at)
{
    struct instruction *next = &run->other_instruction;
    while (run_decode(run, at, next) && (next->traits & TRAIT_PADDING) && next->flow == FLOW_NEXT)
        at = (struct code_point){at.address + next->length, next->next_mode};
    return at;
}

/* Code that was taken for a case of a switch, but builds a frame of its own, must not cover the true cases. */
static bool strays_from_cases(const struct run *run, uint64_t target)
{
    return run->kind == RUN_FORWARD && run->round > 0 && value_based_on(run_sp(run), run->arch->sp) &&
           run_outward(run, run_sp(run)) < 0 && target - run->address > STRAY_REACH;
}

void run_flow(struct run *run, struct place target, enum edge edge)
{
    if (run->stop_key || strays_from_cases(run, target.at.address))
        return;
    uint64_t first = target.at.address;
    if (edge == EDGE_AFTER_CALL && run->kind == RUN_FROM_ENTRY)
        target.at = skip_padding(run, target.at);
    struct node *owner = run_node_at(run, target.at.address, target.assumed);
    if (run->kind != RUN_FROM_ENTRY && owner) {
        run->moves_sp_in_loop |=
            leads(owner, target) && !value_equal(run_sp(run), owner->state->registers[run->arch->sp]);
        return;
    }
    if (owner && owner->round != run->round) {
        run->evidence.unbalanced |= leads(owner, target) && edge != EDGE_AFTER_CALL && conflicts(run, owner->state);
    } else if (owner && leads(owner, target)) {
        join(run, owner, edge);
    } else if (!owner && edge >= EDGE_DISTANT && run->kind == RUN_FROM_ENTRY) {
        defer(run, target.at, edge);
    } else {
        struct node *node = add_node(run, target, edge == EDGE_AFTER_CALL ? run->address : 0);
        if (owner && node)
            split(run, owner, node);
        owner = node;
    }
    for (; owner && first < target.at.address; first += run->arch->instruction_alignment)
        if (!run_node_at(run, first, 0))
            cover(run, first, 0, owner);
}

/* Whether a round on trial has done something that the rest of the function does not. */
static bool has_failed_trial(const struct run *run)
{
    const struct evidence *found = &run->evidence;
    return found->contradicted || found->unbalanced || run->resaved ||
           (found->suspect && !run->before_trial->suspect) || (found->misaligned && !run->before_trial->misaligned);
}

/* Nothing will be asked of a start, or a round, that is plainly wrong. */
static bool is_refuted(const struct run *run)
{
    if (run->before_trial)
        return has_failed_trial(run);
    bool is_odd = (run->evidence.misaligned || (run->evidence.suspect && !run->evidence.calls_soundly)) &&
                  run->function.is_guess && !run->round;
    return (run->evidence.contradicted || is_odd) && !run->function.end && !run->is_root;
}

void run_drain(struct run *run)
{
    while (run->queue && !run->exhausted && !run->restart && !run->finished) {
        struct node *node = run->queue;
        run->queue = merge(node->children[0], node->children[1]);
        node->queued = false;
        run_block(run, node);
        node->executed = true;
        if (is_refuted(run)) {
            run->was_cut_short |= run->round == 0;
            break;
        }
    }
    if (run->kind == RUN_FROM_ENTRY)
        run->queue = NULL;
    run->node = NULL;
}

bool run_try_round(struct run *run, struct code_point target)
{
    struct evidence before = run->evidence;
    struct deferred_edge *last = run->deferred ? run->last_deferred : NULL;

    run->before_trial = &before;
    run->resaved = 0;
    run->evidence = (struct evidence){0};
    run->round++;
    run_flow_to(run, target, EDGE_PLAIN);
    run_drain(run);
    bool makes_sense = !has_failed_trial(run) && !run->exhausted;
    run->before_trial = NULL;
    before.open |= makes_sense && run->evidence.open;
    run->evidence = before;
    if (makes_sense)
        return true;
    for (struct node *node = run->newest; node && node->round == run->round; node = node->previous)
        node->withdrawn = true;
    *(last ? &last->next : &run->deferred) = NULL;
    run->last_deferred = last;
    return false;
}

bool run_follow_deferred(struct run *run)
{
    const struct deferred_edge *deferred = run->deferred;
    if (!deferred || run->exhausted)
        return false;
    run->deferred = deferred->next;
    state_restore(&run->state, run->arch, deferred->state);
    if (deferred->edge == EDGE_GUESSED) {
        /* The first entry that makes no sense is past the table's end. */
        bool is_past_end = !run_try_round(run, deferred->target);
        while (is_past_end && run->deferred && run->deferred->source == deferred->source)
            run->deferred = run->deferred->next;
        return true;
    }
    if (run->distant_work > DISTANT_FUEL) {
        run->evidence.open = true;
        return true;
    }
    int64_t fuel = run->fuel;
    run->round++;
    run_flow_to(run, deferred->target, EDGE_PLAIN);
    run_drain(run);
    run->distant_work += fuel - run->fuel;
    return true;
}
