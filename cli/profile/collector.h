/* Turns a sampler's threads into stacks in a tally. */
#pragma once

#include "cli/profile/processes.h"
#include "cli/profile/sampler.h"

enum {
    PROFILE_DEPTH_LIMIT = 4096, /* frames of one sample; a deeper stack is cut */
};

/* Set `processes` as it asks, and `walker`; zero the rest. */
struct collector {
    struct process_set processes;
    struct unspool_walker *walker;
    uint64_t addresses[PROFILE_DEPTH_LIMIT];
};

struct sample_sink collector_sink(struct collector *collector);
