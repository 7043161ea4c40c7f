/* What each of the kernel's events means for a thread. */
#pragma once

#include "target/debug/traced.h"

void thread_handle_event(struct thread *thread, struct ptrace_event event);
