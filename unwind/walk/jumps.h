/* The cheap half of the call test. Emulating the functions of a tail call can cost more than all the rest of a walk,
 * but where .eh_frame bounds them, one pass over their jumps nearly always shows the way. */
#pragma once

#include "unwind/walk/walker.h"

/* Whether a call to `called` is seen to lead into the table entry that begins at `entry`, or to a tail call through a
 * pointer, which may lead anywhere. False proves nothing. */
bool jumps_lead_to(struct unspool_walker *walker, struct code_point called, uint64_t entry);
