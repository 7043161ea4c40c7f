/* Getting a thread past a trap that stays in place for the others. In order of preference, the instruction under the
 * trap is emulated, is run from a copy, or is stepped where it is with every other thread stopped.
 *
 * A hit has been counted by now, so it must not happen again: a signal that comes before the instruction has run is
 * held, and the rest are blocked, until it has. */
#pragma once

#include "target/debug/traced.h"

enum departure step_over_begin(struct thread *thread);
void step_over_cancel(struct thread *thread);

/* Call at every stop, first. True if the stop, or the signal in `info` (which may be NULL), needs nothing more. */
bool step_over_end(struct thread *thread, siginfo_t *info);
