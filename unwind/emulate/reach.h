/* Whether a call, or an entry point, can lead to a location. */
#pragma once

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/run.h"

enum reach reach_from_call(struct emulator *emulator, struct code_point target, unsigned link,
                           struct location location);
bool reach_from_entry_points(struct emulator *emulator, struct location location);
