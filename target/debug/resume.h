/* Taking one thread out of its stop. */
#pragma once

#include "target/debug/traced.h"

void thread_resume(struct thread *thread, struct intent intent, int signal);
void thread_request_stop(struct thread *thread, enum stop_kind reason);
void thread_go(struct thread *thread, enum ptrace_resume how);
void thread_depart(struct thread *thread);
