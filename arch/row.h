/* How to find a frame's caller. Every unwinding method yields this one value, which holds no pointer. */
#pragma once

#include "arch/instruction.h"

enum rule_kind {
    RULE_UNDEFINED,
    RULE_VALUE,            /* base + offset */
    RULE_SAVED,            /* the word at base + offset, plus `addend` */
    RULE_VALUE_EXPRESSION, /* a DWARF expression: `addend` bytes at `offset` in the row's `expressions` */
    RULE_SAVED_EXPRESSION, /* the word at the address that such an expression gives */
};

enum {
    BASE_CFA = REGISTER_LIMIT,
    ROW_EXPRESSION_BYTES = 256,
};

struct rule {
    uint8_t kind; /* enum rule_kind */
    uint8_t base; /* BASE_CFA, a register as it is in this frame, or REGISTER_NONE for zero */
    int16_t addend;
    int32_t offset;
};

enum row_flag {
    ROW_SIGNAL_FRAME = 1 << 0,    /* the caller was interrupted: its pc is exact, and its stack may be anywhere */
    ROW_EXCEPTION_FRAME = 1 << 1, /* the same, by a hardware trap */
    ROW_SIGNED_RETURN = 1 << 2,   /* the return address carries an authentication code */
    ROW_INEXACT_CFA = 1 << 3,     /* the layout gives only a bound on the caller's stack pointer */
    ROW_SECOND_KEY = 1 << 4,      /* with ROW_SIGNED_RETURN: not by the usual key */
};

/* A register with no rule keeps its value if the ABI preserves it, and is unknown if not. The stack pointer with no
 * rule is the CFA. An undefined return address marks the outermost frame. */
struct row {
    struct rule cfa;
    struct rule return_address;
    uint64_t described; /* the registers whose entry in `rules` counts */
    uint16_t flags;     /* enum row_flag */
    uint16_t expression_size;
    struct rule rules[REGISTER_LIMIT];
    uint8_t expressions[ROW_EXPRESSION_BYTES];
};

static inline struct rule rule_undefined(void)
{
    return (struct rule){.kind = RULE_UNDEFINED};
}

static inline struct rule rule_value(unsigned base, int32_t offset)
{
    return (struct rule){.kind = RULE_VALUE, .base = (uint8_t)base, .offset = offset};
}

static inline struct rule rule_saved(unsigned base, int32_t offset)
{
    return (struct rule){.kind = RULE_SAVED, .base = (uint8_t)base, .offset = offset};
}

static inline void row_begin(struct row *row, struct rule cfa, struct rule return_address, unsigned flags)
{
    row->cfa = cfa;
    row->return_address = return_address;
    row->described = 0;
    row->flags = (uint16_t)flags;
    row->expression_size = 0;
}

static inline void row_set(struct row *row, unsigned reg, struct rule rule)
{
    row->rules[reg] = rule;
    row->described |= BIT(reg);
}
