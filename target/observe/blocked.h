/* Looking at a blocked thread where it lies, with no ptrace: waking it could cut its system call short. */
#pragma once

#include "arch/arch.h"
#include "target/linux/proc.h"

struct blocked_thread {
    uint64_t turns; /* see `proc_count_turns` */
    struct proc_call call;
    struct unspool_registers registers; /* pc, sp, and on some CPUs the call's arguments */
};

/* False with errno, which is EBUSY for a thread that is running. */
MUST_CHECK bool blocked_thread_take(pid_t tid, const struct unspool_arch *arch, struct blocked_thread *thread);

/* Whatever was read of its stack counts only if it has lain still since. */
static inline bool blocked_thread_is_still(pid_t tid, const struct blocked_thread *thread)
{
    return thread->turns && proc_count_turns(tid) == thread->turns;
}

/* Whether a walk that has ended early at a frame with these registers might have gone on with all of the thread's. */
bool blocked_walk_lacks_registers(const struct unspool_arch *arch, const struct unspool_registers *last, size_t depth);
