/* Finds a Cortex-M's process stack pointer when the stub or the dump does not give it. */
#pragma once

#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

/* Sets psp if an active handler has read it, and still holds the value in a register or on its stack. */
void process_stack_recover(struct target *target, struct unspool_registers *registers);
