/* Collects the kernel's events for every target: wait statuses belong to the whole server. */
#pragma once

#include "target/debug/tracer_state.h"

/* A target with no process yet, which can launch and attach; NULL when out of memory. */
struct target *tracer_add_target(struct tracer *tracer);

/* Handles the event that a SIGCHLD from `tid` announced. */
void tracer_notice(struct tracer *tracer, pid_t tid);

/* Does what is due: looks for unannounced events, and goes on with stalled threads. */
void tracer_advance(struct tracer *tracer);

/* The milliseconds until more is due, or -1. */
int tracer_timeout(const struct tracer *tracer);
void tracer_free(struct tracer *tracer);
