/* Why a process died. */
#pragma once

#include "target/target.h"

/* Sets the cause of a thread that has a signal and no cause yet, if memory shows one. The process's space must be
 * current. It uses the shared walker. */
void snapshot_find_cause(struct thread_snapshot *thread, const struct process *process);

/* A handler may send a signal to its whole process, and another thread take it. This finds the thread that faulted. */
void process_put_fault_first(struct process *process);
