/* Whether code can be covered by a jump. */
#pragma once

#include "target/debug/patching/pad.h"
#include "target/target.h"

/* What the sweep has found around a breakpoint. Bit n stands for the byte at `base` + n. */
struct survey {
    uint64_t base;
    uint64_t starts;  /* of instructions */
    uint64_t entries; /* which something reaches other than by running on */
    uint64_t doubts;  /* which a jump that could not be followed may reach */
};

/* Each gives why the trap must stay, or NULL. The process's space is up to date. */
const char *proof_survey(struct process *process, uint64_t address, struct survey *survey);
const char *proof_find_obstacle(const struct survey *survey, const struct cover *cover);

static inline bool survey_has_start(const struct survey *survey, uint64_t address)
{
    return survey->starts & BIT(address - survey->base);
}
