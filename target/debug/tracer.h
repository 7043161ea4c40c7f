/* Collects the kernel's events for every target: wait statuses belong to the whole server. */
#pragma once

#include "target/target.h"

#include <signal.h>
#include <string.h>

struct tracer {
    ARRAY(struct target *) targets;
    struct map early;   /* the first stop of each child whose parent has yet to report it */
    bool sweep_owed;    /* SIGCHLD coalesces, so there may be events that nothing will announce */
    int sweep_interval; /* in milliseconds */
    int64_t swept_at;
    int64_t wake_at; /* when a thread needs us without an event of the kernel's; or 0 */
    bool out_of_memory;
    struct buffer failure;
    volatile sig_atomic_t fatal_signal;
    bool is_hurried;  /* a transfer that goes on no longer delays a detach */
    bool has_crashed; /* so only what the programs need is done */
};

/* Why we can no longer keep track, and must let everything go; or NULL. */
static inline const char *tracer_failure(const struct tracer *tracer)
{
    if (tracer->fatal_signal)
        return strsignal(tracer->fatal_signal);
    return tracer->out_of_memory ? "out of memory" : tracer->failure.size ? tracer->failure.data : NULL;
}

/* A target with no process yet, which can launch and attach; NULL when out of memory. */
struct target *tracer_add_target(struct tracer *tracer);

/* Handles the event that a SIGCHLD from `tid` announced. */
void tracer_notice(struct tracer *tracer, pid_t tid);

/* Does what is due: looks for unannounced events, and goes on with stalled threads. */
void tracer_advance(struct tracer *tracer);

/* The milliseconds until more is due, or -1. */
int tracer_timeout(const struct tracer *tracer);
void tracer_free(struct tracer *tracer);
