#include "unwind/symbols/call_lookup.h"

#ifdef HAVE_LIBDWARF
#include "unwind/symbols/call_sites.h"
#include "unwind/symbols/function_name.h"

#include <string.h>

/* Whether a site names another function than the one that `address` is taken for, although both lie there. */
static bool names_twin(struct module_dwarf *dwarf, uint64_t address, struct call_site site, struct buffer *name)
{
    AUTO_DIE struct die usual = module_dwarf_function_at(dwarf, module_dwarf_file_address(dwarf, address));
    AUTO_DIE struct die called = call_site_callee(site);
    AUTO_BUFFER struct buffer usual_name = {0};
    function_name_of(usual, &usual_name);
    if (!usual_name.size || function_name_is_reserved(usual_name.data))
        return false;
    function_name_of(called, name);
    return name->size && strcmp(name->data, usual_name.data) != 0 &&
           module_has_symbol_for(dwarf->module, address, name->data);
}

static void answer_call(uint64_t callee, uint64_t caller, const struct tail_calls *jumps, struct answers *answers)
{
    for (size_t i = 0; i < jumps->count; i++) {
        const struct call_site *jump = &jumps->sites[i];
        source_lookup(jump->dwarf, &(uint64_t){module_dwarf_file_address(jump->dwarf, jump->address)}, 1, answers);
    }
    answers_add_number(answers, 1, ANSWER_CALL);
    answers_add_number(answers, 8, callee);
    answers_add_number(answers, 8, caller);
    answers_add_number(answers, 4, jumps->count);
    for (size_t i = 0; i < jumps->count; i++)
        answers_add_number(answers, 8, jumps->sites[i].address);
}

void call_lookup(const struct dwarf_set *set, uint64_t callee, uint64_t caller, struct answers *answers)
{
    struct call_site site = call_site_at(set, caller);
    struct module_dwarf *dwarf = dwarf_set_at(set, callee);
    struct tail_calls jumps = {0};
    AUTO_BUFFER struct buffer twin = {0};
    uint64_t entry, target;
    if (!site.dwarf)
        return;
    bool has_twin = dwarf && names_twin(dwarf, callee, site, &twin);
    if (!has_twin && function_entry_at(set, callee, &entry) && call_site_target(set, site, entry, &target) &&
        tail_calls_between(set, target, entry, &jumps) && jumps.inner_count) {
        buffer_truncate(&twin, 0);
        has_twin = dwarf && names_twin(dwarf, callee, jumps.sites[0], &twin);
    }
    if (has_twin || jumps.count)
        answer_call(callee, caller, &jumps, answers);
    if (has_twin)
        source_lookup_twin(dwarf, module_dwarf_file_address(dwarf, callee), twin.data, answers);
}
#endif
