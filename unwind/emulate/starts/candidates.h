/* A sweep for the places where a function could start: those that the code before them does not run into. */
#pragma once

#include "unwind/emulate/engine/run.h"

enum {
    CANDIDATE_LIMIT = 1024,
};

/* The places in `range` where a function could start, the last first. Returns how many. */
size_t candidates_find(struct emulator *emulator, struct range range, uint32_t mode, uint64_t *starts);

/* Whether it takes stack, reads the link register or saves a register beyond SP, as the first thing that a function
 * does to its frame. */
bool candidate_begins_frame(const struct unspool_arch *arch, const struct instruction *instruction);
