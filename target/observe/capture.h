/* Taking a snapshot of each thread of a live process: its registers, and a copy of its stack.
 *
 * A blocked thread is taken where it lies. Only those that are running, or that cannot be walked from the few registers
 * that /proc gives, are stopped, and only while their stacks are copied. The walk is then tried, which shows whether a
 * thread must be taken again, with more registers or more of its stacks. */
#pragma once

#include "target/linux/process_view.h"
#include "target/observe/errand.h"
#include "target/observe/stack_copies.h"
#include "target/target.h"

/* Begin it with `capture_init`. */
struct capture {
    struct target *target;
    /* Stops the threads whose ids are given, and fills in the rest. False with the target's failure. */
    bool (*stop)(struct target *target, struct stopped_thread *threads, size_t count);
    /* NULL if they are to stay stopped. They may all the same, for a thread that keeps changing stacks. */
    void (*let_go)(struct target *target);
    bool stops_all;
    bool stays_attached; /* else a later backtrace needs to be told what was woken */

    const struct errand *errand; /* what a `stop` with `let_go` must have its tracer do, or NULL */
    struct process_view view;
    struct stack_copies copies;
};

void capture_init(struct capture *capture, struct target *target,
                  bool (*stop)(struct target *, struct stopped_thread *, size_t), void (*let_go)(struct target *));

enum capture_result {
    CAPTURE_TAKEN,
    CAPTURE_OVERTAKEN, /* by an exec or an exit; let go of the threads, and try again if it is still there */
    CAPTURE_FAILED,    /* with the target's failure */
};

/* Gives the target's process its space and its threads, or just `only_tid` if that is not 0, and sets TARGET_STOPPED.
 */
enum capture_result capture_process(struct capture *capture, pid_t pid, pid_t only_tid);

/* After the space was destroyed. */
void capture_free(struct capture *capture);

/* Records why the process, or its thread `tid`, could not be looked at. Gives false. */
bool capture_refuse(struct target *target, pid_t pid, pid_t tid, int error);
