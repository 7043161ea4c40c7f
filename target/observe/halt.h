/* Bringing the threads of one process to a stop and taking their registers, without waiting on one that cannot stop. */
#pragma once

#include "base/map.h"
#include "target/linux/host.h"
#include "target/linux/proc.h"
#include "target/linux/ptrace.h"

enum halt_state {
    HALT_RUNNING, /* traced, and asked to stop */
    HALT_STOPPED, /* `event` says why */
    HALT_STUCK,   /* in uninterruptible sleep: it stops when it wakes, and has only the registers that /proc gives */
    HALT_ENDED,   /* `event` is its exit */
    HALT_ABSENT,  /* gone, with nothing to report */
};

struct halted_thread {
    pid_t tid;
    enum halt_state state;
    struct ptrace_event event;
    char name[PROC_NAME_SIZE];
    struct unspool_registers registers;
};

/* Set the first three members, and zero the rest. */
struct halt {
    pid_t pid;
    pid_t only_tid; /* 0 for every thread */
    bool seize;     /* the threads are not traced yet */

    const struct unspool_arch *arch; /* NULL if no thread was found */
    struct target_cpu cpu;
    ARRAY(struct halted_thread) threads;
    struct map known;
    pid_t refused; /* the thread that could not be seized */
};

/* Adds a thread whose stop the caller has already waited for. */
MUST_CHECK bool halt_add_stopped(struct halt *halt, const struct ptrace_event *event);

/* Stops the rest. A system call that only this stop interrupted will be made again. The calling thread is the tracer,
 * and SIGCHLD must be blocked. False with errno; threads that were seized by then are stopped all the same. */
MUST_CHECK bool halt_gather(struct halt *halt);

/* Detaches from each stopped thread, and gives back any signal that it was about to take. */
void halt_detach(struct halt *halt);
void halt_free(struct halt *halt);

/* A thread of `pid` that has not exited, as its leader may have; or 0. */
pid_t halt_live_thread(pid_t pid);

/* The registers that /proc gives, with no ptrace, for a thread that is blocked: pc, sp and its call's arguments. */
MUST_CHECK bool halt_peek_registers(pid_t tid, const struct unspool_arch *arch, struct unspool_registers *registers);

static inline bool halted_thread_is_live(const struct halted_thread *thread)
{
    return thread->state == HALT_STOPPED || thread->state == HALT_STUCK;
}
