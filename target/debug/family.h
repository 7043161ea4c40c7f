/* New threads, new processes and new programs. */
#pragma once

#include "target/debug/traced.h"

void thread_handle_child(struct thread *parent, enum ptrace_event_kind kind, pid_t tid);
void process_release_orphans(struct process *process);
void thread_handle_exec(struct thread *leader, pid_t former);
