/* Finds a Cortex-M's process stack pointer when the stub or the dump does not give it. */
#pragma once

#include "cli/sources/source.h"

/* Sets psp if an active handler has read it, and still holds the value in a register or on its stack. */
void process_stack_recover(struct source *source, struct unspool_registers *registers);
