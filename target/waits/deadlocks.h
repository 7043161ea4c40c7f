/* Cycles of threads that wait for each other, by what their snapshots say. */
#pragma once

#include "target/target.h"

#include <stdlib.h>

/* One thread of each cycle. */
typedef ARRAY(const struct thread *) deadlock_list;

deadlock_list process_deadlocks(const struct process *process);

/* The thread that holds what this one waits for, or NULL. */
const struct thread *thread_waited_for(const struct thread *thread);

static inline void deadlock_list_free(deadlock_list *list)
{
    free(list->items);
}

#define AUTO_DEADLOCKS __attribute__((cleanup(deadlock_list_free)))
