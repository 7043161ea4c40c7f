#include "target/debug/await.h"

#include "target/linux/proc.h"

#include <errno.h>
#include <stdlib.h>

enum {
    AWAIT_SLICE_NS = 10 * 1000 * 1000,
};

bool tracer_take_early(struct tracer *tracer, pid_t tid, struct ptrace_event *event)
{
    struct ptrace_event *kept = map_remove(&tracer->early, (uint64_t)tid);
    if (!kept)
        return false;
    *event = *kept;
    free(kept);
    return true;
}

/* A blocking wait would never end for a leader that is killed while it has other threads. The thread's own death is
 * left for the loop to collect. */
bool tracer_await(struct tracer *tracer, pid_t tid, struct ptrace_event *event)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    tracer->sweep_owed = true;
    tracer->sweep_interval = 0;
    while (!ptrace_wait_for_stop(tid, event)) {
        if (errno != 0)
            return false;
        if (sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = AWAIT_SLICE_NS}) < 0 && proc_is_dead(tid))
            return false;
    }
    return true;
}
