/* Telling our own traps, steps and debug registers from the program's signals. */
#pragma once

#include "target/debug/traced.h"

void thread_finish_step(struct thread *thread);

/* Whether a signal was raised by one of our traps, steps or debug registers, and so has been dealt with. */
bool thread_handle_trap(struct thread *thread, struct arrival *arrival);
