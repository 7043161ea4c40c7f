/* A profile's calls by function name, in the order in which a flame graph lays them out. */
#pragma once

#include "cli/profile/tally.h"

struct flame {
    const char *name;
    uint32_t depth; /* 0 for a thread's name */
    uint64_t start; /* the samples to its left */
    uint64_t total; /* with its callees; never 0 */
    uint64_t own;
};

/* Each caller comes before its callees, and those are sorted by name. Starts zeroed; free `items`. */
typedef ARRAY(struct flame) flame_list;

/* False when out of memory. */
MUST_CHECK bool flame_lay_out(const struct tally *tally, flame_list *flames);
