/* Agent expressions as machine code. Each place in an expression has one depth, so its stack is slots of the frame. */
#pragma once

#include "target/debug/patching/pad.h"

enum {
    BRANCH_LIMIT = 128,
};

/* Branches that are to get one target, by where they end. */
struct branch_list {
    uint16_t ends[BRANCH_LIMIT];
    size_t count;
};

/* Aims them at the pad's end. */
void branch_list_link(const struct branch_list *list, struct pad *pad);

/* The code falls through only where the interpreter would find every condition false, and otherwise takes one of
 * `to_trap`. False for an expression that loops, has an effect, is malformed or does not fit. */
MUST_CHECK bool compile_conditions(struct pad *pad, const struct unspool_arch *arch, uint64_t pc,
                                   const bytecode_list *conditions, struct branch_list *to_trap);
