/* The effect of micro-operations on a state. */
#pragma once

#include "unwind/emulate/engine/run.h"

void run_operate(struct run *run, const struct instruction *instruction);
void run_set_register(struct run *run, unsigned reg, struct value value);
void run_clobber(struct run *run, uint64_t mask);

/* Uses what it means for `condition` to hold of the comparison in `flags`. */
void run_assume(struct run *run, unsigned flags, enum condition condition);
