/* The first function that was left by a jump between a frame and its caller: the one that the caller's call names. */
#include "unwind/emulate/call_values.h"
#include "unwind/walk/calls.h"

#include <string.h>
#include <unspool/names.h>

/* A linker's own code, and the parts that a compiler has moved out of a function. */
static bool is_no_function(const char *name)
{
    static const char marks[][16] = {".cold",        "_veneer",   "_from_arm", "_from_thumb",
                                     "long_branch.", "plt_call.", "@plt"};
    for (size_t i = 0; name && i < COUNT_OF(marks); i++)
        if (strstr(name, marks[i]))
            return true;
    return false;
}

/* A cold part has an entry of its own too, which begins with its function's frame built. */
static bool begins_a_function(struct unspool_walker *walker, struct code_point start)
{
    const struct row *row = ladder_row(walker, ladder_site(walker, (struct location){start, true}), RUNG_CFI);
    return row && row->cfa.kind == RULE_VALUE && row->cfa.base == walker->arch->sp &&
           row->cfa.offset == arch_call_pushes(walker->arch);
}

static bool was_left(struct unspool_walker *walker, struct code_point called, const struct site *callee)
{
    struct emulator *emulator = &walker->emulator;
    struct code_point at = {location_lookup_address(callee->location), callee->location.at.mode};
    /* A few lookups of this kind need no sorted table of the module's symbols. */
    struct unspool_symbol first = {0}, running;
    if (called.address == callee->table_start ||
        (unspool_space_symbol(walker->space, called.address, &first) == UNSPOOL_OK && is_no_function(first.name)))
        return false;
    if (unspool_space_symbol(walker->space, at.address, &running) == UNSPOOL_OK)
        return running.start != first.start && !is_no_function(running.name);
    struct code_point start = {callee->table_start, arch_start_mode(walker->arch, at.mode)};
    if (start.address ? !begins_a_function(walker, start) : !emulate_sound_start(emulator, callee->location, &start))
        return false;
    return (called.address < start.address || called.address > at.address) &&
           (callee->table_start || !emulate_runs_into(emulator, called, callee->location));
}

static uint64_t find_tail_call(struct unspool_walker *walker, const struct site *callee, struct site *caller)
{
    struct code_point called = caller->call_target;
    if (caller->call_link != walker->arch->link ||
        (caller->arrival == ARRIVAL_INDIRECT_CALL &&
         !emulate_call_target(&walker->emulator, caller->location, &called)) ||
        !emulate_follow_stub(&walker->emulator, &called))
        return 0;
    return was_left(walker, called, callee) ? called.address : 0;
}

uint64_t unspool_walk_tail_call(struct unspool_walker *walker)
{
    struct site *callee = walker->current->site, *caller = walker->next->site;
    if (walker->end != UNSPOOL_END_NONE || !callee || caller->location.exact || callee->code != CODE_PRESENT ||
        call_arrival(walker, caller) < ARRIVAL_DIRECT_CALL ||
        (caller->arrival == ARRIVAL_DIRECT_CALL && caller->call_target.address == callee->table_start))
        return 0;
    if (caller->tail_callee != callee) {
        if (site_cache_make_room(&walker->cache)) {
            callee = walker->current->site = ladder_site(walker, walker->current->location);
            caller = walker->next->site = ladder_site(walker, walker->next->location);
            ladder_row(walker, callee, RUNG_CFI);
            call_arrival(walker, caller);
        }
        caller->tail_call = find_tail_call(walker, callee, caller);
        caller->tail_callee = callee;
    }
    return caller->tail_call;
}
