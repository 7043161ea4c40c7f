/* The walk's use of a space's bridges, which overrule the ladder. */
#pragma once

#include "unwind/walk/walker.h"

/* If the current frame has a bridge or is in a kernel's root, sets the walk's end or its next frame accordingly. */
void bridging_apply(struct unspool_walker *walker);

/* A sentence for `--explain`, or NULL if neither holds. */
const char *bridging_text(const struct unspool_walker *walker);
