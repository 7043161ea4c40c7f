/* Runs from a start that need not be searched for: a symbol's, a descriptor's, an entry point or a call's target. Each
 * function gives NULL if there is no such run. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* The run from a module's entry point, if that is a root. */
struct run *known_entry_point(struct emulator *emulator, const struct unspool_module *module, uint32_t mode);

/* The same, if the location is in that start-up code. */
struct run *known_start_up_code(struct emulator *emulator, struct location location);

/* Whether the run from a symbol behaves like a whole function, and not like a part that another one jumps to. */
bool known_is_whole(const struct run *run);

/* A run that reaches the location: from the start of `function`, or of its parent if it is a cold part. */
struct run *known_function(struct emulator *emulator, struct location location, const struct function *function);

struct run *known_call_target(struct emulator *emulator, struct code_point target, unsigned link);
