/* The condition codes, which ARM and AArch64 share. */
#pragma once

#include "arch/instruction.h"

enum {
    ARM_CONDITION_ALWAYS = 14,
};

/* For an instruction's four-bit condition field. */
static inline enum condition arm_condition(unsigned field)
{
    static const uint8_t even[] = {
        CONDITION_EQUAL, CONDITION_ABOVE_OR_EQUAL,   CONDITION_NEGATIVE, CONDITION_OVERFLOW,
        CONDITION_ABOVE, CONDITION_GREATER_OR_EQUAL, CONDITION_GREATER,
    };
    return field >= ARM_CONDITION_ALWAYS ? CONDITION_ALWAYS : (enum condition)(even[field / 2] ^ (field & 1));
}

/* The bits of an interrupted frame's mode that hold the status register's N, Z, C and V. */
static inline uint32_t arm_mode_of_flags(uint64_t status)
{
    return bit_field((uint32_t)status, 31, 28) << MODE_CONDITION_SHIFT | MODE_CONDITION_KNOWN;
}

static inline bool arm_condition_holds(enum condition condition, unsigned flags)
{
    bool negative = flags & 8, zero = flags & 4, carry = flags & 2, overflow = flags & 1;
    const bool even[CONDITION_OTHER / 2 + 1] = {
        [CONDITION_ALWAYS / 2] = true,
        [CONDITION_EQUAL / 2] = zero,
        [CONDITION_BELOW / 2] = !carry,
        [CONDITION_BELOW_OR_EQUAL / 2] = !carry || zero,
        [CONDITION_LESS / 2] = negative != overflow,
        [CONDITION_LESS_OR_EQUAL / 2] = zero || negative != overflow,
        [CONDITION_NEGATIVE / 2] = negative,
        [CONDITION_OVERFLOW / 2] = overflow,
    };
    return even[condition / 2] != (condition & 1);
}
