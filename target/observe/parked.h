/* What one backtrace leaves for the next about a thread that it had to wake, so that it is woken once in each call.
 * Every waking begins a timeout afresh, and backtraces taken often enough would keep it from ever ending.
 *
 * The notes are in shared memory that only this user can read. Unless every register was asked for, they hold no
 * data of the program's: only its link register and those that point into its stack. */
#pragma once

#include "target/observe/blocked.h"

/* For a thread that is held at a call which it will make again. */
void parked_note(pid_t tid, const struct unspool_arch *arch, const struct unspool_registers *registers,
                 struct range stack, bool is_whole);

enum parking {
    PARKED_NOT,
    PARKED_ALONE,
    PARKED_WHOLE,       /* and all its general registers are known */
    PARKED_WITH_TRACER, /* which is finishing its call, so it cannot be stopped */
};

/* Adds those registers to a thread that is still in that call. */
enum parking parked_recall(pid_t tid, const struct unspool_arch *arch, struct blocked_thread *thread);
