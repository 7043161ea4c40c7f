/* Running on from a location to a return, where the state is already a row. */
#pragma once

#include "unwind/emulate/engine/run.h"

MUST_CHECK enum status forward_row(struct emulator *emulator, struct location location, enum forward_standard standard,
                                   struct row *row);

enum outlook forward_outlook(struct emulator *emulator, struct location location);
