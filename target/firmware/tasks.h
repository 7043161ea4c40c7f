/* A kernel's tasks as the threads of a target. */
#pragma once

#include "target/firmware/firmware.h"

/* Replaces the threads that the target below gave. One that is running a task becomes that task, and stays first. One
 * that is running none stays as it is. The request's `task_detail` says how much is read. */
MUST_CHECK bool tasks_present(struct firmware *firmware);

/* Gives its registers to a task that was listed without them, or else a note that says why it has none. */
void tasks_read_registers(struct firmware *firmware, struct thread_snapshot *thread);
