/* Holding a process still for a moment, and leaving it as it was found, running or stopped. */
#pragma once

#include "target/observe/halt.h"

#include <pthread.h>
#include <semaphore.h>

/* ptrace cannot detach from a thread that has not stopped, and such a thread would stop whenever it woke. The kernel
 * does let go when the tracer exits, so the tracer is a thread of ours that lasts only as long as the freeze. */
struct freeze {
    struct halt halt; /* the threads, between begin and end */
    bool is_active;
    int error;
    pthread_t tracer;
    pid_t tracer_tid;
    sem_t gathered;
    sem_t finished;
};

/* Stops every thread of `pid`, or just `only_tid` if that is not 0. False with errno, and then nothing is held and
 * `halt.refused` may name a thread. Call `freeze_end` either way. */
MUST_CHECK bool freeze_begin(struct freeze *freeze, pid_t pid, pid_t only_tid);

/* Does nothing to a zeroed or ended freeze. */
void freeze_end(struct freeze *freeze);
