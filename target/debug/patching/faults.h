/* Undoing what the kernel does about a fault of ours. If the signal is blocked or ignored, it resets the program's
 * action and unblocks the signal before the tracer hears of it. So the actions are noted beforehand. */
#pragma once

#include "target/debug/traced.h"
#include "target/linux/proc.h"

enum {
    FAULT_SIGNAL_COUNT = 3,
};

/* As rt_sigaction has it on both CPUs. */
struct kernel_action {
    uint64_t handler, flags, restorer, mask;
};

/* Zeroed, it says that every action is the default. */
struct fault_actions {
    struct kernel_action actions[FAULT_SIGNAL_COUNT];
    uint64_t mask; /* the last that was seen to block SIGSEGV */
};

/* `status` is the thread's. Without `may_call`, false unless what was noted still agrees with it. */
bool faults_note(struct fault_actions *faults, struct thread *thread, const struct proc_status *status, bool may_call);

/* The thread has the program's own registers again. */
void faults_undo(const struct fault_actions *faults, struct thread *thread, int signal);
