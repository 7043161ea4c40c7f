/* Questions about SP alone, at a location. */
#pragma once

#include "unwind/emulate/emulate.h"

/* How far the CFA is from SP, where that is a constant. A frame pointer that was overwritten does not change it. */
MUST_CHECK bool emulate_frame_size(struct emulator *emulator, struct location location, int32_t *size);

/* Whether the location is known to lie in a function that makes calls, and has its frame built. */
bool emulate_is_in_frame(struct emulator *emulator, struct location location);

/* Whether the function has loaded SP with the address of another stack. `bounds` is what a table's entry covers, or
 * NULL for the function to be found. */
bool emulate_has_left_stack(struct emulator *emulator, struct location location, const struct range *bounds);
