/* Where a thread can be after one step, for CPUs that cannot step in hardware. */
#pragma once

#include "arch/arch.h"

enum {
    STEP_PLAN_LIMIT = 8,
};

/* A trap at each of these ends the step. An atomic sequence counts as one instruction. */
struct step_plan {
    struct code_point next[STEP_PLAN_LIMIT];
    size_t count;
};

/* `memory` hides our traps. */
enum status step_plan_make(const struct unspool_arch *arch, const struct unspool_registers *registers,
                           const struct unspool_memory *memory, struct step_plan *plan);
