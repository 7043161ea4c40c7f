/* Jumps: tail calls, stubs and jump tables. */
#pragma once

#include "unwind/emulate/engine/run.h"

void run_jump(struct run *run, struct code_point target, bool conditional);
void run_indirect_jump(struct run *run, struct value target, uint32_t mode, bool is_return, unsigned traits);
