/* A real-time kernel's tasks, read from the memory of a stopped chip. */
#pragma once

#include "target/firmware/kernel.h"

/* By its name in either case, or NULL. */
const struct kernel *kernel_named(const char *name);

/* The kernel whose variables the file has, or NULL. With `only`, no other is considered. */
const struct kernel *kernel_in(struct image *exe, const struct kernel *only);

/* Reads only the file. NULL when out of memory. The image must outlive it. */
struct rtos *rtos_open(const struct kernel *kernel, const struct unspool_arch *arch, struct image *exe, uint64_t bias);
void rtos_close(struct rtos *rtos); /* takes NULL */

/* Forgets what was read at the last stop. The functions below read through `space` until the next call.
 * `switch_handler` is a code pointer to try if no routine that resumes a task has a known name, or 0. */
void rtos_begin(struct rtos *rtos, struct unspool_space *space, uint64_t switch_handler);

/* The task that the kernel has given a core, or 0. */
uint64_t rtos_running(struct rtos *rtos, unsigned core);

/* Adds every task that can be found to `tasks`, and says in `problems` what is not sound. */
void rtos_list(struct rtos *rtos);

/* Finds what each listed task waits for. It may add the tasks that hold those things. */
void rtos_examine(struct rtos *rtos);

/* The task whose stack holds `address`, or NULL. */
struct task *rtos_task_of_stack(const struct rtos *rtos, uint64_t address);

/* Where a task's stack ends, or failing that an address which it cannot reach. 0 if its start is not known either. */
uint64_t rtos_stack_limit(const struct rtos *rtos, const struct task *task);

/* The registers that the kernel would resume a task with. They are stale for one that is running. On false, `why` is a
 * constant sentence. */
MUST_CHECK bool rtos_saved_registers(struct rtos *rtos, const struct task *task, struct unspool_registers *registers,
                                     const char **why);

/* How many bytes at the far end of a task's stack still hold the kernel's filling; UINT64_MAX if that cannot be read.
 */
uint64_t rtos_untouched_stack(const struct rtos *rtos, const struct task *task);
