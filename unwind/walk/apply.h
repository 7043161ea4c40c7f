/* Applying a row to a frame. */
#pragma once

#include "unwind/code.h"

#include <unspool/walk.h>

struct site;

struct frame {
    /* The known registers, and scratch registers whose old value is still held. A row that names one of those in a
     * caller's frame knows that the callee, such as a save helper or millicode, leaves it alone. */
    uint64_t usable;
    struct location location;
    struct site *site;
    enum unspool_method method;
    bool inexact_sp; /* SP is only a bound, after a frame record that can lie anywhere in its frame */
    struct unspool_registers registers; /* last, so that the rest can be copied without them */
};

/* The stack: the part that can be read in place, and an accessor for the rest. */
struct stack {
    struct unspool_stack_view view;
    const struct unspool_memory *memory;
};

/* An accessor that lives as long as `stack`. */
struct unspool_memory stack_as_memory(struct stack *stack);

/* The registers that a callee may overwrite. */
static inline uint64_t row_scratch_registers(const struct unspool_arch *arch)
{
    return ~(arch->preserved | arch->ambient | BIT(arch->link) | BIT(arch->sp) | BIT(arch->pc));
}

static inline bool row_counts_from_scratch(const struct unspool_arch *arch, const struct row *row)
{
    return row->cfa.kind == RULE_VALUE && (row_scratch_registers(arch) & BIT(row->cfa.base));
}

/* One alone may only be there to keep the stack aligned. */
static inline bool row_saves_scratch(const struct unspool_arch *arch, const struct row *row)
{
    return __builtin_popcountll(row->described & row_scratch_registers(arch)) >= 2;
}

/* Gives the caller's registers, with the raw return address as its pc, and this frame's CFA. STATUS_ABSENT means that
 * the row needs a register which is not known. With an undefined return address, only the CFA is tried. */
MUST_CHECK enum status row_apply(const struct unspool_arch *arch, const struct row *row,
                                 const struct unspool_memory *memory, const struct frame *callee, struct frame *caller,
                                 uint64_t *cfa);
