/* Code that no function was seen to reach. Each of these deals with an open address, and gives the next. */
#pragma once

#include "unwind/sweep/sweeper.h"

/* A block that nothing leads to belongs with the code around it, if it fits that code's frame. */
uint64_t leftovers_try_adoption(struct sweep *sweep, uint64_t address);

/* The same for a block that a no-op sets apart, or that only its own code jumps to. */
uint64_t leftovers_try_last_adoption(struct sweep *sweep, uint64_t address);

/* What is left has no start, but may still run on to a return. */
uint64_t leftovers_try_running_on(struct sweep *sweep, uint64_t address);

/* Asks the same of claimed code whose rows are in doubt. */
void leftovers_settle_doubts(struct sweep *sweep);
