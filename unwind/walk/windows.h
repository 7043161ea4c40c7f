/* The walk on a CPU with register windows, where the port's chain takes the place of the whole ladder. */
#pragma once

#include "arch/windows.h"
#include "unwind/walk/walker.h"

/* As `judge_find_caller`. The verdict's `reason` also says where a caller was found. */
struct verdict windows_find_caller(struct unspool_walker *walker, const struct frame *callee, struct frame *caller);

/* As `unspool_walk_recover`. */
bool windows_recover(struct unspool_walker *walker, struct unspool_damage *damage);
