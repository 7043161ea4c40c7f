/* Where traps must go so that a loop inside a stepping range can run at full speed. */
#pragma once

#include "target/target.h"

enum {
    FENCE_RANGE_LIMIT = 4096,
    FENCE_POST_LIMIT = 64,
};

/* The first instruction outside the range on each way out, and any inside whose destination the code does not give. */
struct fence {
    struct code_point posts[FENCE_POST_LIMIT];
    size_t post_count;
};

/* False if no loop can be reached from `start`, or the code cannot be fenced in safely. */
MUST_CHECK bool fence_plan(struct fence *fence, struct process *process, struct range range, struct code_point start);
