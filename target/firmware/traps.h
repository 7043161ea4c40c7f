/* Crossing the traps of a CPU that stacks nothing by itself, and leaves that to each handler. */
#pragma once

#include "target/firmware/firmware.h"

/* Adds a bridge out of each handler on a CPU's stack. For the first thread, notes its innermost fault. */
void traps_bridge(struct firmware *firmware, const struct thread *cpu);
