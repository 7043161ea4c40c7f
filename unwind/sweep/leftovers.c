#include "unwind/sweep/leftovers.h"

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/unreached_blocks.h"
#include "unwind/sweep/functions.h"
#include "unwind/sweep/harvest.h"

enum {
    PART_REACH = 1024,
};

/* Also decodes the instruction. */
static bool run_on(struct sweep *sweep, struct code_point at, enum forward_standard standard, struct row *row)
{
    if (sweep->credit < 0 || sweep->claims.failed)
        return false;
    site_cache_make_room(&sweep->cache);
    emulator_begin_question(&sweep->emulator);
    int64_t fuel = sweep->emulator.fuel;
    enum status status = emulate_forward(&sweep->emulator, (struct location){at, true}, standard, row);
    sweep->credit -= fuel - sweep->emulator.fuel;
    return status == STATUS_OK && code_decode(&sweep->code, at, &sweep->instruction) == STATUS_OK;
}

/* MIPS's lazy resolver is no block of its neighbour, but a function whose return address was moved aside. */
static bool accept_with_own_link(struct sweep *sweep, uint64_t address)
{
    const struct unspool_arch *arch = sweep->arch;
    struct code_point at = {address, sweep->mode};
    struct row row;
    if (arch->link == REGISTER_NONE || !run_on(sweep, at, FORWARD_ANY, &row))
        return false;
    struct rule link = row.return_address;
    return row.cfa.kind == RULE_VALUE && row.cfa.base == arch->sp && row.cfa.offset == 0 && link.kind == RULE_VALUE &&
           link.base < arch->register_count && link.base != arch->link && functions_accept_linked(sweep, at, link.base);
}

static bool adopt(struct sweep *sweep, uint32_t owner, uint64_t address, bool is_interior, bool is_adjacent)
{
    struct owner parent = sweep->claims.owners.items[owner];
    struct run *run = parent.is_trampoline ? NULL : sweep_run_on_credit(sweep, &parent.function);
    /* Landing pads are not aligned, but the cases of a switch are. */
    if (!run || run->is_root || run->exhausted || !(is_interior || is_adjacent || run->lost_jump))
        return false;
    uint32_t first_round = run->round + 1;
    int64_t fuel = sweep->emulator.fuel;
    run->deferred = NULL;
    if (unreached_enter(run, (struct code_point){address, parent.function.start.mode}, !is_interior))
        harvest_run(sweep, run, owner, first_round, false);
    sweep->credit -= fuel - sweep->emulator.fuel;
    return !sweep_is_open(sweep, address);
}

static bool follows_one_no_op(const struct sweep *sweep, uint64_t address)
{
    return !(sweep_marks(sweep, address - 1) & BYTE_CLAIMED) &&
           (sweep_marks(sweep, address - 1 - sweep->arch->instruction_alignment) & BYTE_CLAIMED);
}

/* A cold part cannot begin with a landing pad, since an offset of zero stands for none. So a no-op leads it. */
static bool leads_cold_part(const struct sweep *sweep, uint64_t address)
{
    return follows_one_no_op(sweep, address) &&
           !(sweep_marks(sweep, sweep_end_of_open(sweep, address, PART_REACH)) & BYTE_START);
}

/* The owners on either side that could be a block's parent, and how well their places fit. */
struct neighbours {
    uint32_t before, after;
    bool has_before, has_after;
    bool is_interior, is_adjacent, is_given;
};

static struct neighbours find_neighbours(struct sweep *sweep, uint64_t address, bool is_last_resort)
{
    const struct claims *claims = &sweep->claims;
    struct neighbours near = {0};
    struct function given;
    near.has_before = claims_owner_before(claims, address, &near.before);
    near.has_after = claims_owner_after(claims, address, &near.after);
    near.is_interior = near.has_before && near.has_after &&
                       claims->owners.items[near.before].family == claims->owners.items[near.after].family;
    near.is_given = sweep_given_around(sweep, address, &given);
    near.is_adjacent = near.is_given || (sweep_marks(sweep, address - 1) & BYTE_CLAIMED) ||
                       (is_last_resort && follows_one_no_op(sweep, address));
    if (near.has_before)
        sweep->mode = claims->owners.items[near.before].function.start.mode;
    if (near.is_given) {
        near.has_before &= sweep_marks(sweep, given.start.address) & BYTE_CLAIMED ||
                           sweep_end_of_open(sweep, given.start.address, PART_REACH) < address;
        near.has_after &= !near.has_before && sweep_end_of_open(sweep, address, PART_REACH) < given.end;
    } else {
        near.has_after &= leads_cold_part(sweep, address);
    }
    /* Whatever jumps here says more than the neighbours do, and may yet be adopted itself. */
    if (near.is_interior || (sweep_marks(sweep, address) & (is_last_resort ? BYTE_LEAPT_BACK_TO : BYTE_LEAPT_TO)))
        near.has_before = near.has_after = false;
    return near;
}

static uint64_t try_adoption(struct sweep *sweep, uint64_t address, bool is_last_resort)
{
    struct neighbours near = find_neighbours(sweep, address, is_last_resort);
    bool is_done = (near.is_interior && adopt(sweep, near.before, address, true, true)) ||
                   (!near.is_given && functions_accept_unproven(sweep, address, sweep->mode)) ||
                   (!near.is_interior && accept_with_own_link(sweep, address)) ||
                   (near.has_after && adopt(sweep, near.after, address, false, true)) ||
                   (near.has_before && adopt(sweep, near.before, address, false, near.is_adjacent));
    return is_done ? address + 1 : sweep_next_candidate(sweep, address);
}

uint64_t leftovers_try_adoption(struct sweep *sweep, uint64_t address)
{
    return try_adoption(sweep, address, false);
}

uint64_t leftovers_try_last_adoption(struct sweep *sweep, uint64_t address)
{
    return try_adoption(sweep, address, true);
}

uint64_t leftovers_try_running_on(struct sweep *sweep, uint64_t address)
{
    struct claims *claims = &sweep->claims;
    const struct instruction *instruction = &sweep->instruction;
    uint32_t before;
    bool has_before = claims_owner_before(claims, address, &before);
    struct code_point at = {address, has_before ? claims->owners.items[before].function.start.mode : sweep->mode};
    uint32_t owner = UINT32_MAX;
    for (struct row row; sweep_is_open(sweep, at.address) && run_on(sweep, at, FORWARD_SURE, &row);) {
        if (!sweep_is_open(sweep, at.address + instruction->length - 1))
            break;
        if (owner == UINT32_MAX)
            owner = sweep_add_owner(sweep, &(struct function){.start = at, .link = sweep->arch->link}, false);
        if (has_before && !claims->failed)
            claims->owners.items[owner].family = claims->owners.items[before].family;
        claims_add(claims, (struct range){at.address, at.address + instruction->length}, owner,
                   row_pool_add(&sweep->chart->rows, &row), false);
        at = (struct code_point){at.address + instruction->length, instruction->next_mode};
    }
    return at.address > address ? at.address : sweep_next_candidate(sweep, address);
}

/* A shared epilogue that takes SP from another register serves frames of any size, so no one start has its rows. */
static void settle(struct sweep *sweep, struct doubt doubt)
{
    const struct instruction *instruction = &sweep->instruction;
    struct row row;
    for (struct code_point at = doubt.start; at.address < doubt.end && run_on(sweep, at, FORWARD_SURE, &row);) {
        struct range bytes = {at.address, at.address + instruction->length};
        bool is_call = instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT;
        if (is_call || (doubt.is_shared && row.cfa.base == sweep->arch->sp) ||
            !(sweep_marks(sweep, bytes.start) & sweep_marks(sweep, bytes.end - 1) & BYTE_CLAIMED))
            return;
        claims_add(&sweep->claims, bytes, doubt.owner, row_pool_add(&sweep->chart->rows, &row), true);
        if (sweep->options->observe)
            sweep->options->observe(sweep->options->context, NULL, &(struct sighting){.bytes = bytes});
        at = (struct code_point){bytes.end, instruction->next_mode};
    }
}

void leftovers_settle_doubts(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->doubts.count; i++)
        if (sweep->doubts.items[i].is_shared)
            settle(sweep, sweep->doubts.items[i]);
    for (size_t i = 0; i < sweep->doubts.count; i++)
        if (!sweep->doubts.items[i].is_shared)
            settle(sweep, sweep->doubts.items[i]);
}
