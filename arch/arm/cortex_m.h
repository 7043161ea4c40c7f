/* Cortex-M exceptions: the frames that the hardware stacks, and the registers that say why it faulted. */
#pragma once

#include "arch/arm/arm.h"

enum crossing cortex_m_cross_exception(const struct unspool_memory *memory, struct unspool_registers *registers,
                                       const char **why);
