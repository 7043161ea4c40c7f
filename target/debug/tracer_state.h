/* What the targets of one server share. */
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
    bool may_split;      /* its first attach leaves the user's process behind as a front */
    bool reads_terminal; /* and it must then stay in that one's job */
    int exit_status;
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
