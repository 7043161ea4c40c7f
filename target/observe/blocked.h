/* Looking at a blocked thread where it lies, with no ptrace: waking it could cut its system call short. */
#pragma once

#include "arch/arch.h"
#include "target/linux/proc.h"

struct blocked_thread {
    struct proc_call call;
    struct unspool_registers registers; /* pc, sp, and on some CPUs the call's arguments */
};

/* False with errno, which is EBUSY for a thread that is running. Whatever is then read of its stack counts only if
 * `proc_count_turns` gives the same before this call and after that. */
MUST_CHECK bool blocked_thread_take(pid_t tid, const struct unspool_arch *arch, struct blocked_thread *thread);

/* Whether a walk that has ended early at a frame with the `known` registers might have gone on with all of the
 * thread's. */
bool blocked_walk_lacks_registers(const struct unspool_arch *arch, uint64_t known, size_t depth);
