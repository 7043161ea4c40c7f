/* libunspool over a process that is being debugged. It sees memory without our traps. */
#pragma once

#include "base/read_ahead.h"
#include "target/debug/target.h"
#include "target/linux/process_view.h"

#include <unspool.h>

enum {
    UNWINDER_FRAME_LIMIT = 1000000,
};

struct unwinder {
    struct process *process;
    struct unspool_space *space;
    struct unspool_walker *walker;

    struct process_view view;
    void *walker_memory;
    bool mapped;
    uint64_t mapped_epoch;
    struct read_ahead memory;
};

/* The process's own, made on first need and freed with it or at exec; NULL on failure. It keeps the memory map that it
 * last read, which is enough for hints. */
struct unwinder *unwinder_of(struct process *process);

/* Rereads the memory map if the process may have changed it, and says whether it did reread. */
bool unwinder_refresh(struct unwinder *unwinder);

/* Starts a walk with `unwinder->walker`. False if the thread is not stopped. */
MUST_CHECK bool unwinder_begin(struct unwinder *unwinder, struct thread *thread,
                               const struct unspool_walk_options *options);
