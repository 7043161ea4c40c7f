/* What a compiler recorded of each call (DWARF 5, section 3.4, and GNU's earlier form). Addresses are the target's. */
#pragma once

#include "unwind/symbols/module_dwarf.h"

enum {
    TAIL_CALL_LIMIT = 16, /* between two frames */
};

struct call_site {
    struct module_dwarf *dwarf; /* NULL for none */
    struct unit *unit;
    uint64_t offset;
    uint64_t address; /* inside the instruction */
};

/* The call that a frame is making, by the frame's `lookup_pc`. */
struct call_site call_site_at(const struct dwarf_set *set, uint64_t address);

static inline struct die call_site_die(struct call_site site)
{
    return unit_die_at(site.unit, site.offset);
}

/* The function that a site names, or none if the call is indirect. It may be a declaration. */
struct die call_site_callee(struct call_site site);

/* Where a site that names its function leads. A function of another module is looked for first in the one at `near`. */
bool call_site_target(const struct dwarf_set *set, struct call_site site, uint64_t near, uint64_t *target);

/* Where the function that holds `address` is entered. */
bool function_entry_at(const struct dwarf_set *set, uint64_t address, uint64_t *entry);

/* The jumps by which one function led to another, innermost first. Where there were several ways, these are the jumps
 * that all of them end with and begin with, and a gap lies between. */
struct tail_calls {
    struct call_site sites[TAIL_CALL_LIMIT];
    size_t count;
    size_t inner_count; /* of those before the gap */
    bool has_gap;
};

/* False unless there is a way from the function entered at `first` to the one at `last`, and every way is known. It
 * has no jumps if they are the same. */
bool tail_calls_between(const struct dwarf_set *set, uint64_t first, uint64_t last, struct tail_calls *calls);

/* Whether the function at `entry` is sure not to be entered again by a jump, with other arguments. */
bool function_is_entered_once(const struct dwarf_set *set, uint64_t entry);
