/* Waits and deadlocks in words, for a terminal. Threads are named from their snapshots. */
#pragma once

#include "target/target.h"

/* A thread's id, in hex for a task; and ` "NAME"`, unless the name is empty. */
void wait_put_id(struct buffer *out, const struct thread_snapshot *thread);
void wait_put_name(struct buffer *out, const char *name);

/* A line that says what the thread waits for, or else its state; nothing if neither is known. */
void wait_put_line(struct buffer *out, const struct target *target, const struct thread_condition *condition);

/* The rest of a line about the cycle that `first` is in, from " thread". */
void wait_put_deadlock(struct buffer *out, const struct thread *first);
