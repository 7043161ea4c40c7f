/* Blocks that nothing is seen to reach: the cases of a table that could not be read, and where exceptions land. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* Enters one such block, and says whether it fits the frame. A trailing one may lie beyond the function. */
bool unreached_enter(struct run *run, struct code_point at, bool is_trailing);

/* Enters the next block that nothing is seen to reach; false when none is left at this effort. */
bool unreached_enter_next(struct run *run, enum effort effort);

/* Enters those that lead up to a location in a cold part: from the start of `part`, or if that is NULL, from the code
 * that was reached just before. */
void unreached_enter_near(struct run *run, struct location location, const struct function *part);
