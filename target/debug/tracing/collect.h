/* What happens at a tracepoint, and at each step that it asks for. */
#pragma once

#include "target/debug/tracing/experiment.h"

/* The thread has hit the trap at `pc`, and is back there. */
void tracing_hit(struct thread *thread, uint64_t pc);

/* Whether the thread must go one instruction at a time, and call `tracing_step` after each. */
static inline bool tracing_is_stepping(const struct thread *thread)
{
    return HAS_TRACEPOINTS && traced(thread)->trace_steps.count > 0;
}

void tracing_step(struct thread *thread);
