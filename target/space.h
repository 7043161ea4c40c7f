/* A process as the unwinder sees it. */
#pragma once

#include "target/target.h"

#include <unspool.h>

enum {
    TARGET_FRAME_LIMIT = 1000000,
};

/* Makes `process->space`, replacing any earlier one, with the request's sysroot and debug directories. The space's
 * warnings become the target's. `flags` is of enum unspool_space_flag. */
MUST_CHECK bool process_create_space(struct process *process, const struct unspool_arch *arch,
                                     const struct unspool_accessors *accessors, unsigned flags);
void process_drop_space(struct process *process);

/* Lets a space use the files that others have open. `process_create_space` does it itself. */
void share_open_files(struct unspool_space *space);

/* Names generated code from the process's perf map. */
MUST_CHECK bool process_name_generated_code(struct process *process);

/* Brings the space up to date, if the program has run since the last time. */
MUST_CHECK bool process_update_space(struct process *process);
bool process_space_is_current(const struct process *process);

/* The space's own memory, and then its files for what a core or a dump leaves out. */
size_t process_read_through_space(struct process *process, uint64_t address, void *bytes, size_t size);

/* The space of the first process, which is the only one of a target that the command opens. */
static inline struct unspool_space *target_space(const struct target *target)
{
    return target->processes->space;
}

/* The program's one walker, made on first use; NULL when out of memory. */
struct unspool_walker *shared_walker(void);
