#include "unwind/symbols/call_sites.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

enum {
    SCOPE_DEPTH_LIMIT = 512,
    MODULE_SEARCH_LIMIT = 64, /* in which a name is looked for */
    JUMP_LIMIT = 1024,        /* that one search follows */
};

static bool is_call_site(unsigned tag)
{
    return tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
}

static bool is_scope(unsigned tag)
{
    return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
           tag == DW_TAG_catch_block;
}

static struct call_site describe(struct module_dwarf *dwarf, struct die die)
{
    struct attribute after = die_attribute(die, die_tag(die) == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc);
    uint64_t address = after.class ? after.number - 1 : die_attribute(die, DW_AT_call_pc).number;
    return (struct call_site){dwarf, die.unit, die_offset(die), module_dwarf_target_address(dwarf, address)};
}

/* A site is nearly always in a scope that holds its address, but gcc may leave it in another. */
static struct call_site find_site(struct module_dwarf *dwarf, struct die parent, uint64_t address,
                                  bool looks_everywhere, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        struct call_site site = {0};
        if (is_call_site(tag))
            site = describe(dwarf, child);
        else if (is_scope(tag) && depth < SCOPE_DEPTH_LIMIT &&
                 (looks_everywhere ||
                  die_coverage(child, module_dwarf_file_address(dwarf, address)) != COVERAGE_ELSEWHERE))
            site = find_site(dwarf, child, address, looks_everywhere, depth + 1);
        if (site.dwarf && site.address == address)
            return site;
    }
    return (struct call_site){0};
}

static struct die function_at(const struct dwarf_set *set, uint64_t address, struct module_dwarf **dwarf)
{
    *dwarf = dwarf_set_at(set, address);
    return *dwarf ? module_dwarf_function_at(*dwarf, module_dwarf_file_address(*dwarf, address)) : (struct die){0};
}

static bool lists_tail_calls(struct die function)
{
    static const uint16_t flags[] = {DW_AT_call_all_calls, DW_AT_GNU_all_call_sites, DW_AT_call_all_tail_calls,
                                     DW_AT_GNU_all_tail_call_sites};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (die_number(function, flags[i], 0))
            return true;
    return false;
}

struct call_site call_site_at(const struct dwarf_set *set, uint64_t address)
{
    struct module_dwarf *dwarf;
    AUTO_DIE struct die function = function_at(set, address, &dwarf);
    struct call_site site = find_site(dwarf, function, address, false, 0);
    return site.dwarf ? site : find_site(dwarf, function, address, true, 0);
}

struct die call_site_callee(struct call_site site)
{
    AUTO_DIE struct die die = call_site_die(site);
    AUTO_DIE struct die callee =
        die_reference(die, die_tag(die) == DW_TAG_call_site ? DW_AT_call_origin : DW_AT_abstract_origin);
    return die_tag(callee) == DW_TAG_subprogram ? TAKE(callee, (struct die){0}) : (struct die){0};
}

/* Static functions that share a name cannot be told apart. */
static bool find_symbol(struct unspool_module *module, const char *name, uint64_t *address)
{
    struct module_function function, other;
    if (!module || !module_function_named(module, name, strlen(name), 0, &function) ||
        (module_function_named(module, name, strlen(name), 1, &other) && other.pointer != function.pointer))
        return false;
    *address = arch_code_pointer(module_arch(module), function.pointer, 0).address;
    return true;
}

bool function_entry_at(const struct dwarf_set *set, uint64_t address, uint64_t *entry)
{
    struct module_dwarf *dwarf;
    AUTO_DIE struct die function = function_at(set, address, &dwarf);
    struct unspool_symbol symbol;
    if (die_entry_address(function, entry))
        *entry = module_dwarf_target_address(dwarf, *entry);
    else if (unspool_space_symbol(set->space, address, &symbol) == UNSPOOL_OK)
        *entry = symbol.start;
    else
        return false;
    return true;
}

bool call_site_target(const struct dwarf_set *set, struct call_site site, uint64_t near, uint64_t *target)
{
    AUTO_DIE struct die callee = call_site_callee(site);
    if (die_entry_address(callee, target)) {
        *target = module_dwarf_target_address(site.dwarf, *target);
        return true;
    }
    const char *name = function_symbol_of(callee);
    struct unspool_module *other = unspool_space_module_at(set->space, near);
    if (!name)
        return false;
    /* Mostly it is the very function that was found running, and then no table has to be indexed. */
    if (other && module_has_symbol_for(other, near, name)) {
        *target = near;
        return true;
    }
    bool is_found = find_symbol(site.dwarf->module, name, target) || find_symbol(other, name, target);
    for (size_t i = 0; !is_found && i < MIN(set->modules.count, MODULE_SEARCH_LIMIT); i++)
        is_found = find_symbol(set->modules.items[i]->module, name, target);
    return is_found;
}

struct search {
    const struct dwarf_set *set;
    uint64_t goal;
    unsigned budget;
    bool is_doubtful; /* some jump leads where there is no telling */
    bool has_way;
    struct call_site way[TAIL_CALL_LIMIT]; /* the one being followed, outermost first */
    size_t length;
    struct call_site first_way[TAIL_CALL_LIMIT];
    size_t first_length, same_start, same_end;
};

static void reach_goal(struct search *search)
{
    if (!TAKE(search->has_way, true)) {
        memcpy(search->first_way, search->way, sizeof search->way);
        search->first_length = search->same_start = search->same_end = search->length;
    }
    size_t start = 0, end = 0;
    while (start < MIN(search->same_start, search->length) &&
           search->way[start].address == search->first_way[start].address)
        start++;
    while (end < MIN(search->same_end, search->length) &&
           search->way[search->length - 1 - end].address == search->first_way[search->first_length - 1 - end].address)
        end++;
    search->same_start = start;
    search->same_end = end;
}

static void follow_function(struct search *search, uint64_t entry);

static void follow_jump(struct search *search, struct call_site site)
{
    for (size_t i = 0; i < search->length; i++)
        if (search->way[i].address == site.address)
            return;
    uint64_t target;
    if (search->length == TAIL_CALL_LIMIT || search->budget == 0 ||
        !call_site_target(search->set, site, search->goal, &target)) {
        search->is_doubtful = true;
        return;
    }
    search->budget--;
    search->way[search->length++] = site;
    if (target == search->goal)
        reach_goal(search);
    else
        follow_function(search, target);
    search->length--;
}

static void follow_scope(struct search *search, struct module_dwarf *dwarf, struct die parent, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        if (search->is_doubtful)
            return;
        if (is_scope(tag) && depth < SCOPE_DEPTH_LIMIT)
            follow_scope(search, dwarf, child, depth + 1);
        else if (is_call_site(tag) &&
                 die_number(child, tag == DW_TAG_call_site ? DW_AT_call_tail_call : DW_AT_GNU_tail_call, 0))
            follow_jump(search, describe(dwarf, child));
    }
}

static void follow_function(struct search *search, uint64_t entry)
{
    struct module_dwarf *dwarf;
    AUTO_DIE struct die function = function_at(search->set, entry, &dwarf);
    if (lists_tail_calls(function))
        follow_scope(search, dwarf, function, 0);
    else
        search->is_doubtful = true;
}

bool tail_calls_between(const struct dwarf_set *set, uint64_t first, uint64_t last, struct tail_calls *calls)
{
    *calls = (struct tail_calls){0};
    if (first == last)
        return true;
    struct search search = {set, last, .budget = JUMP_LIMIT};
    follow_function(&search, first);
    if (search.is_doubtful || !search.has_way)
        return false;
    calls->inner_count = search.same_end;
    calls->has_gap = search.same_start < search.first_length;
    for (size_t i = search.first_length; i-- > 0;)
        if (i < search.same_start || i >= search.first_length - search.same_end)
            calls->sites[calls->count++] = search.first_way[i];
    return true;
}

bool function_is_entered_once(const struct dwarf_set *set, uint64_t entry)
{
    struct search search = {set, entry, .budget = JUMP_LIMIT};
    follow_function(&search, entry);
    return !search.is_doubtful && !search.has_way;
}
#endif
