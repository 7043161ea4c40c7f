/* Getting a walk out of a Cortex-M's handler, where the handler's code alone does not show the way. */
#pragma once

#include "target/firmware/firmware.h"

/* Supplies the process stack pointer if that is missing and can be found. Adds a bridge out of a handler that
 * has lost EXC_RETURN. */
void handlers_bridge(struct firmware *firmware, struct unspool_registers *registers);

/* Looks in a task's stack for the frame that a Cortex-M stacked there, and sets psp if just one leads to the task's
 * root. It does nothing unless the walk ends for want of psp. */
void handlers_search_stack(struct firmware *firmware, struct unspool_registers *registers, struct range stack);

/* A crash log gives the registers that the hardware stacked. This moves SP past their frame if it points at that, or
 * finds SP by msp and psp. */
void handlers_settle_sp(struct firmware *firmware, struct unspool_registers *registers);
