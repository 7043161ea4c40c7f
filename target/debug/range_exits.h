/* Where traps must go so that a loop inside a stepping range can run at full speed. */
#pragma once

#include "target/target.h"

enum {
    FREE_RANGE_LIMIT = 4096,
    RANGE_EXIT_LIMIT = 64,
};

/* The first instruction outside the range on each way out, and any inside whose destination the code does not give. */
struct range_exits {
    struct code_point points[RANGE_EXIT_LIMIT];
    size_t count;
};

/* False if no loop can be reached from `start`, or its exits cannot take traps safely. */
MUST_CHECK bool range_exits_find(struct range_exits *exits, struct process *process, struct range range,
                                 struct code_point start);
