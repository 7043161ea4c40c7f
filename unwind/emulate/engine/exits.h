/* What a forward or callee run makes of the ways out of a function. */
#pragma once

#include "unwind/emulate/engine/run.h"

void exit_by_return(struct run *run, struct value target, unsigned traits);
void exit_by_jump(struct run *run, struct value target, bool is_tail_call);
