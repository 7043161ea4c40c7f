/* Cortex-M exceptions: the frames that the hardware stacks, and the registers that say why it faulted. */
#pragma once

#include "arch/arm/arm.h"

/* In the system control space. Reading them has no side effect. */
#define CORTEX_M_VTOR 0xe000ed08U
#define CORTEX_M_CFSR 0xe000ed28U
#define CORTEX_M_HFSR 0xe000ed2cU
#define CORTEX_M_MMFAR 0xe000ed34U
#define CORTEX_M_BFAR 0xe000ed38U
#define CORTEX_M_SFSR 0xe000ede4U
#define CORTEX_M_SFAR 0xe000ede8U
#define CORTEX_M_FPCCR 0xe000ef34U
#define CORTEX_M_FPCAR 0xe000ef38U

enum {
    CORTEX_M_FEATURE_SYSTEM = 1, /* of `cortex_m_features`: msp and psp */
    CORTEX_M_XPSR_EXCEPTION = 0x1ff,
    CORTEX_M_XPSR_PADDED = 1 << 9,
    CORTEX_M_XPSR_THUMB = 1 << 24,
};

/* The number of the exception being handled; 0 in thread mode, or if xpsr is not known. */
static inline unsigned cortex_m_exception(const struct unspool_registers *registers)
{
    return registers_has(registers, ARM_STATUS) ? registers->value[ARM_STATUS] & CORTEX_M_XPSR_EXCEPTION : 0;
}

enum crossing cortex_m_cross_exception(const struct unspool_memory *memory, struct unspool_registers *registers,
                                       const char **why);
