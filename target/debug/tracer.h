/* Collects the kernel's events for every target: wait statuses belong to the whole server. */
#pragma once

#include "target/target.h"

struct tracer {
    ARRAY(struct target *) targets;
    struct map early;   /* the first stop of each child whose parent has yet to report it */
    bool sweep_owed;    /* SIGCHLD coalesces, so there may be events that nothing will announce */
    int sweep_interval; /* in milliseconds */
    int64_t swept_at;
    bool out_of_memory; /* we can no longer keep track, and must let everything go */
};

/* A target with no process yet, which can launch and attach; NULL when out of memory. */
struct target *tracer_add_target(struct tracer *tracer);

/* Works towards having no process: kills the launched and detaches from the attached. True when none is left, and the
 * target may be destroyed. */
bool target_wind_up(struct target *target);

/* Handles the event that a SIGCHLD from `tid` announced. */
void tracer_notice(struct tracer *tracer, pid_t tid);

/* Looks for unannounced events when that is due. Gives the milliseconds until it must be called again, or -1. */
int tracer_sweep(struct tracer *tracer, int64_t now);
void tracer_free(struct tracer *tracer);
