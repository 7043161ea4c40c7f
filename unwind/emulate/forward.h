/* Running on from a location to a return, where the state is already a row. */
#pragma once

#include "unwind/emulate/run.h"

MUST_CHECK enum status forward_row(struct emulator *emulator, struct location location, enum forward_standard standard,
                                   struct row *row);

/* Whether the code from a location on can be seen never to return. */
bool forward_never_returns(struct emulator *emulator, struct location location);

/* Whether, beyond that, every path can be followed to its end, and none is even a doubtful way out. */
bool forward_is_dead_end(struct emulator *emulator, struct location location);
