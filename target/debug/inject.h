/* Making a stopped thread call the kernel for us. The call cannot block, so this is the one place where we run a
 * thread and wait for it. Its code goes over the program's entry point, which no other thread will reach. */
#pragma once

#include "target/debug/traced.h"

/* False under a seccomp filter that the server does not run under itself. */
bool thread_may_call_kernel(const struct thread *thread);

/* Stopped, and not inside a call of its own. */
bool thread_is_free_to_call(const struct thread *thread);

/* The thread keeps its registers, mask and siginfo, and a signal that comes meanwhile is held for it. False with the
 * call's errno; EPERM if it may not call; EBUSY if it is inside a call; or ESRCH, and then it is no longer stopped. */
MUST_CHECK bool thread_call_kernel(struct thread *thread, enum linux_call_kind which, const uint64_t arguments[6],
                                   uint64_t *result);

MUST_CHECK bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection,
                                  uint64_t *address);
bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size);

/* Makes a child that is traced, and whose first stop the caller awaits. `inner_id` is the program's name for it. */
MUST_CHECK bool thread_clone(struct thread *thread, int flags, pid_t *child, pid_t *inner_id);
void thread_reap(struct thread *thread, pid_t inner_id);

/* Takes a thread that is outside any system call into a new stop, without running any of its code. */
bool thread_stop_afresh(struct thread *thread);

/* Reads or sets a signal's action, as ACTION_SIZE bytes in the kernel's layout. */
bool thread_transfer_action(struct thread *thread, int signal, void *action, bool sets);
