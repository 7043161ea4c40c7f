#include "unwind/walk/calls.h"

#include "unwind/walk/jumps.h"

/* Rust, and C with -fno-plt, call a function that they name through its slot in the GOT. That is a direct call. */
static void resolve_got_call(struct unspool_walker *walker, struct instruction *call)
{
    const struct operation *load = call->operations;
    if (call->flow == FLOW_CALL || !call->operation_count || load->kind != OPERATION_LOAD ||
        load->base != REGISTER_NONE || load->index != REGISTER_NONE || load->reg != REGISTER_TARGET)
        return;
    uint64_t slot = arch_wrap(walker->arch, (uint64_t)load->immediate), target;
    const struct unspool_module *module = space_module_at(walker->space, slot);
    if (module && module_is_got_slot(module, slot) &&
        memory_read_integer(walker->code.memory, walker->arch, slot, walker->arch->address_size, &target) &&
        code_module_at(&walker->code, target)) {
        call->flow = FLOW_CALL;
        call->target = target;
    }
}

enum arrival call_arrival(struct unspool_walker *walker, struct site *site)
{
    if (site->arrival != ARRIVAL_UNCHECKED)
        return site->arrival;
    struct instruction *call = &walker->instruction;
    struct code_point start;
    enum status status = code_call_before(&walker->code, site->location.at, &start, call);
    if (status != STATUS_OK) {
        site->arrival = status == STATUS_ABSENT ? ARRIVAL_NO_CALL : ARRIVAL_UNREADABLE;
    } else {
        resolve_got_call(walker, call);
        site->arrival = call->flow == FLOW_CALL ? ARRIVAL_DIRECT_CALL : ARRIVAL_INDIRECT_CALL;
        site->call_target = (struct code_point){call->target, call->target_mode};
        site->call_link = call->link;
        site->call_enters = call->target;
    }
    return site->arrival;
}

static uint64_t reach_key(const struct unspool_walker *walker, const struct site *caller, struct location goal)
{
    return memo_mix(site_cache_key(&walker->cache, FACT_REACH, caller->call_target),
                    site_cache_location_key(&walker->cache, FACT_SITE, goal));
}

static bool leads_to(struct unspool_walker *walker, const struct site *caller, struct location goal)
{
    uint64_t key = reach_key(walker, caller, goal);
    enum reach reach = memo_get(&walker->cache.memo, key);
    if (reach == REACH_UNCHECKED) {
        reach = emulate_reach(&walker->emulator, caller->call_target, caller->call_link, goal);
        memo_put(&walker->cache.memo, key, reach);
    }
    return reach != REACH_NO;
}

static struct location table_start(const struct unspool_arch *arch, const struct site *site)
{
    return (struct location){{site->table_start, arch_start_mode(arch, site->location.at.mode)}, true};
}

bool call_reaches(struct unspool_walker *walker, struct site *caller, const struct site *callee)
{
    return leads_to(walker, caller, callee->location);
}

bool call_enters(struct unspool_walker *walker, struct site *caller, const struct site *callee)
{
    if (caller->call_enters != callee->table_start &&
        (walker->admits_no_doubt || !jumps_lead_to(walker, caller->call_target, callee->table_start)) &&
        !leads_to(walker, caller, table_start(walker->arch, callee)))
        return call_reaches(walker, caller, callee);
    caller->call_enters = callee->table_start;
    return true;
}

bool call_is_remembered(const struct unspool_walker *walker, const struct site *caller, const struct site *callee,
                        bool by_table)
{
    const struct memo *memo = &walker->cache.memo;
    return (by_table && memo_get(memo, reach_key(walker, caller, table_start(walker->arch, callee))) > REACH_NO) ||
           memo_get(memo, reach_key(walker, caller, callee->location)) > REACH_NO;
}
