/* Hiding from a thread that a stop cut its system call short.
 *
 * A stop ends a blocking call as a signal would, and the kernel mends only some. So a call that failed with EINTR is
 * made again, and then ended when its first timeout is up; a transfer goes on from where it was, and returns the whole
 * count. The thread is followed through those calls by system-call stops. At every other stop its registers are its
 * own, and a signal with a handler ends the call as it would have.
 *
 * These functions change only the register cache. The caller has fetched NT_PRSTATUS, at least for a thread whose phase
 * is not RESTART_NONE, and flushes before it resumes. */
#pragma once

#include "target/linux/proc.h"
#include "target/linux/ptrace.h"
#include "target/linux/regcache.h"

enum restart_phase {
    RESTART_NONE,
    RESTART_AWAY,     /* a debugger has sent the thread elsewhere, and may bring it back to its transfer */
    RESTART_CUT,      /* the registers show the call returning `result` */
    RESTART_RETRIED,  /* they were set at this stop to make it again, so that it is even if we die */
    RESTART_RETURNED, /* what we made it call was cut in turn, and it needs another stop to go on */
    RESTART_ENTERING, /* from here on the thread is followed */
    RESTART_INSIDE,
    RESTART_SETTLED, /* it has returned short for a reason of its own, and stays so until its next call */
};

/* One for each thread. It starts zeroed, and owns nothing. */
struct restart {
    enum restart_phase phase;
    bool has_stopped;
    bool is_connect;
    struct proc_call call; /* as the program made it */
    int64_t result;        /* -EINTR, or the count so far */
    uint64_t retried_pc;
    uint64_t deadline_ns; /* 0 if it has none */
    int64_t timeout_result;
    uint64_t handled_sp;     /* where a signal's handler last found the thread */
    unsigned handled_sleeps; /* and how often it had slept by then */
    uint8_t own_registers[GENERAL_SET_ROOM];
};

/* Call this first at each stop. It gives true for a system-call stop that is its own doing: resume the thread then. A
 * system-call stop swallows an interrupt, so whoever still wants one asks again. */
bool restart_take_stop(struct restart *restart, struct regcache *registers, enum ptrace_event_kind kind);

/* Call this last before a thread leaves its stop with `signal`, which may be 0. If it gives true, the thread must be
 * resumed with TRACEE_TO_SYSTEM_CALL, which it never asks without `can_follow`: turn that off to detach, to listen, to
 * step, or when there is a trap on the call's own instruction. */
bool restart_before_resume(struct restart *restart, struct regcache *registers, int signal, bool can_follow);

/* Whether the thread must be interrupted before it is resumed: only from such a stop can a call be made again. */
static inline bool restart_wants_interrupt(const struct restart *restart)
{
    return restart->phase == RESTART_RETURNED;
}

/* When, by `clock_ns`, the running thread must be interrupted because its call's time is up; or 0. It changes only at
 * a stop. */
static inline uint64_t restart_deadline(const struct restart *restart)
{
    return restart->phase == RESTART_INSIDE ? restart->deadline_ns : 0;
}

/* Whether the thread would notice if it were detached now. If that cannot wait, detach it at its next stop that is not
 * for a system call: a transfer then returns its count so far. */
bool restart_is_unfinished(const struct restart *restart);
