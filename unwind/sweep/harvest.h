/* How a run that has been accepted gives up its rows, and the starts that it points to. */
#pragma once

#include "unwind/sweep/sweeper.h"

/* Takes a run on through its own jumps, and claims the code of its rounds from `first_round` on. A run from a certain
 * start also takes back what an earlier one claimed by running into it. */
void harvest_run(struct sweep *sweep, struct run *run, uint32_t owner, uint32_t first_round, bool is_certain);

void harvest_add_lead(struct sweep *sweep, struct lead lead);
