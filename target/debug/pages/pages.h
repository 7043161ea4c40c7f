/* Watchpoints by page protection, for those that the debug registers cannot hold.
 *
 * The watched pages are *closed* while the program's code runs, so that an access faults, and *open* whenever the
 * kernel may touch them for it. This folder lies between run control and ptrace: it keeps a resumed thread waiting
 * until the pages are as it needs them, and takes the stops that are its own doing. Run control sees only a slow
 * thread. */
#pragma once

#include "base/build_size.h"
#include "target/debug/traced.h"

enum {
    PAGE_POINT_LIMIT = 1024,
};

/* The process is paused. STATUS_OVER_BUDGET leaves the reason in the target's `failure`. */
enum status pages_insert(struct process *process, struct hardware_point point);
void pages_remove(struct process *process, struct hardware_point point);
void pages_clear(struct process *process);
void pages_inherit(struct process *child, const struct process *parent);
bool pages_are_watched(const struct process *process);
bool pages_have_point(const struct process *process, enum point_kind kind, uint64_t address);

/* Opens the pages of a process that will stay stopped. */
void pages_park(struct process *process);

/* The client has changed memory, which is no hit. */
void pages_note_write(struct process *process);

/* Takes what we have put in the program out of it, before a detach. */
void pages_withdraw(struct process *process);

/* The memory has gone. Gives the id of a child of ours that the program is left to reap, or 0. */
pid_t pages_free(struct process *process);

/* True if the thread is now this folder's to resume. */
bool pages_take_resume(struct thread *thread, enum ptrace_resume how, int signal);

/* Call this once for every event, first. True if run control is not to hear of it. */
bool pages_take_event(struct thread *thread, struct ptrace_event event);

/* The same for the end of a tracee that is no thread of ours. */
void pages_take_stranger(struct tracer *tracer, pid_t tid);

/* Queues the stop for a hit, once run control has dealt with the kernel's stop. */
void pages_report(struct thread *thread);

/* Lets go the threads whose turn it is. */
void pages_advance(struct process *process);
