/* The rung for LuaJIT's compiled traces. */
#pragma once

#include "unwind/walk/walker.h"

rung_proposer luajit_propose;
bool luajit_find_frame(struct unspool_walker *walker, const struct frame *frame, const struct row *row, uint64_t *sp);
