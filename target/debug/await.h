/* Taking one thread's next stop out of turn. */
#pragma once

#include "target/debug/traced.h"

MUST_CHECK bool tracer_take_early(struct tracer *tracer, pid_t tid, struct ptrace_event *event);

/* Waits for a thread that is bound to stop at once. False if it has died instead. */
MUST_CHECK bool tracer_await(struct tracer *tracer, pid_t tid, struct ptrace_event *event);
