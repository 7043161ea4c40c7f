/* The ptrace side of targets, processes and threads. */
#pragma once

#include "target/debug/traced.h"

void traced_target_close(struct target *target);

/* The constructors give NULL when out of memory; a process takes over `table` either way. */
struct process *process_create(struct target *target, pid_t pid, struct trap_table *table);

void process_forget_program(struct process *process);
void process_destroy(struct process *process);
struct thread *thread_create(struct process *process, pid_t tid, enum thread_state state);
void thread_destroy(struct thread *thread);
struct process *process_create_starting(struct target *target, pid_t pid, bool attached);
