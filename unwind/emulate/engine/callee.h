/* Summaries of callees. Each depends only on the callee's address and the depth, so it can be cached. */
#pragma once

#include "unwind/emulate/engine/run.h"

struct callee run_callee(struct run *run, struct value target, uint32_t target_mode, unsigned link);

/* Whether all that a call to `target` can run is in plain sight: it goes through no pointer and no import. Only for
 * such a callee does a compiler leave SP out of line. */
bool run_callee_is_self_contained(struct run *run, struct code_point target, unsigned link);

/* What the link register would hold after a call to the CPU's profiling hook. */
struct value run_link_for_profiling_hook(struct run *run);

/* For a RUN_SURVEY: whether to go on along a transfer of control. One that leads out of sight ends the run. */
bool run_survey_transfer(struct run *run, struct value target);

/* Runs a CALLEE_HELPER in place, and gives where its return goes. */
struct value run_helper(struct run *run, struct code_point start);
