/* Summaries of callees. Each depends only on the callee's address and the depth, so it can be cached. */
#pragma once

#include "unwind/emulate/engine/run.h"

struct callee run_callee(struct run *run, struct value target, uint32_t target_mode, unsigned link);

/* Runs a CALLEE_HELPER in place, and gives where its return goes. */
struct value run_helper(struct run *run, struct code_point start);
