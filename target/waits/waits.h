/* What a blocked thread waits for, from its system call and from what the program's memory shows. */
#pragma once

#include "arch/stopped_call.h"
#include "target/target.h"

#include <unspool/names.h>

/* For the threads of one process whose space is up to date. Set the first two members, and zero the rest. */
struct wait_reader {
    struct process *process;
    pid_t live_tid; /* under which /proc describes the process; 0 if it does not run here */

    enum {
        IDS_UNCHECKED,
        IDS_ALIKE,
        IDS_DIFFER, /* the program has a pid namespace of its own */
    } ids;
    struct map outer_ids;
    uint64_t named_address; /* the last that was looked up */
    struct unspool_symbol named;
};

/* Sets the snapshot's `waits`, for a thread that is known to be in that call. */
void wait_read_call(struct wait_reader *reader, struct thread_snapshot *snapshot, uint64_t number,
                    const uint64_t *arguments);

/* For a stopped thread: sets its `waits` if its registers show a call that it was blocked in, and gives true. */
bool wait_read_stopped(struct wait_reader *reader, struct thread_snapshot *snapshot, struct kept_call kept);
void wait_reader_free(struct wait_reader *reader);

/* Sets the state and `waits` of each stopped thread whose snapshot has no state yet. */
void process_read_waits(struct process *process, pid_t live_tid);
