/* The CPU's own record of return addresses. gdb 17 keeps it in step when it calls a function or pops a frame. Other
 * clients do not, and the next return would fault. */
#pragma once

#include "target/debug/traced.h"

bool thread_has_shadow_stack(struct thread *thread);

/* Gives true if the signal is for such a return, and the thread can now go on as its client meant it to. */
bool shadow_stack_mend(struct thread *thread, const siginfo_t *info);
