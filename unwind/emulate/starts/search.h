/* Finding the start of the function around a location, when no symbol gives it. A start counts only if the code from
 * it behaves like a function and its graph reaches the location. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* A run that reaches the location from a start that had to be found, or NULL. */
struct run *search_run(struct emulator *emulator, struct location location);

/* The same, only by way of a jump from elsewhere into `part`. */
struct run *search_parent_run(struct emulator *emulator, struct location location, const struct function *part);
