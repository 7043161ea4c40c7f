/* The effect of a call on its caller. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* The call's own operations have run. `after` is where it returns to. */
void run_call(struct run *run, struct value target, uint32_t target_mode, unsigned link, struct code_point after);

/* Whether a call to the very next instruction is there to read the pc, and not to a function that happens to follow. */
bool run_only_reads_pc(struct run *run, struct code_point after, unsigned link);

/* Whether there is filler at an address that follows a call. */
bool run_is_padded(struct run *run, struct code_point at);
