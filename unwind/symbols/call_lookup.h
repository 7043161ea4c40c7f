/* What the record of a call says of the frame inside it: which of several folded functions it is, and the tail calls
 * that led there. */
#pragma once

#include "unwind/symbols/source_lookup.h"

/* `callee` and `caller` are the `lookup_pc` of two neighbouring frames. There is no answer for a plain call. */
void call_lookup(const struct dwarf_set *set, uint64_t callee, uint64_t caller, struct answers *answers);
