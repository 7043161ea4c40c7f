/* Where a thread can be after one step, for CPUs that cannot step in hardware, and for atomic sequences. */
#pragma once

#include "arch/arch.h"

enum {
    STEP_PLAN_LIMIT = 12,
};

/* A trap at each of these ends the step. An atomic sequence counts as one instruction, and so does a branch with its
 * delay slot. */
struct step_plan {
    struct code_point next[STEP_PLAN_LIMIT];
    unsigned kinds[STEP_PLAN_LIMIT]; /* for the arch's `breakpoint` */
    size_t count;
};

/* `memory` hides our traps. Fails if the code at the pc cannot be read or decoded. */
enum status step_plan_make(const struct unspool_arch *arch, const struct unspool_registers *registers,
                           const struct unspool_memory *memory, struct step_plan *plan);
