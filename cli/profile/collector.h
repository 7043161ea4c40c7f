/* Turns a sampler's threads into stacks in a tally. */
#pragma once

#include "cli/profile/processes.h"
#include "cli/profile/sampler.h"

enum {
    PROFILE_DEPTH_LIMIT = 4096, /* frames of one sample; a deeper stack is cut */
};

/* Set `processes` as it asks, `walker` and `thread_name`; zero the rest. */
struct collector {
    struct process_set processes;
    struct unspool_walker *walker;
    const char *thread_name; /* of the only threads that count; may be NULL */
    uint64_t addresses[PROFILE_DEPTH_LIMIT];
};

struct sample_sink collector_sink(struct collector *collector);

/* Gives the site of a frame's `lookup_pc`; 0 when out of memory. */
typedef uint32_t site_finder(void *context, uint64_t address);

/* Walks and counts one CPU of a chip that is halted. */
void collector_take_chip(struct collector *collector, struct unspool_space *space, const struct thread_snapshot *thread,
                         site_finder *find_site, void *context);
