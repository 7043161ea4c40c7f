/* Runs from a function's start, and the state that they find at a location. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* The run from a function's start, taken far enough to form its `first_impression`. It lives until the next call. */
struct run *entry_run(struct emulator *emulator, const struct function *function);

/* The same, or the run that has just taken this start for a guess, if that came to the same. */
struct run *entry_run_or_guess(struct emulator *emulator, const struct function *function);
void entry_forget(struct emulator *emulator);

bool entry_reaches(struct run *run, struct location location, enum effort effort);

/* Leaves the state at a location in `run->state`; false if the run has not reached it. */
bool entry_replay(struct run *run, struct location location);

/* The row at a location that the run has reached. */
MUST_CHECK enum status entry_row(struct run *run, struct location location, struct row *row);

/* The same, when a replay of `node` has just come to the location. */
MUST_CHECK enum status entry_state_row(struct run *run, const struct node *node, struct location location,
                                       struct row *row);
