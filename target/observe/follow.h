/* Running a program under watch, with all its threads and descendants, until a signal is about to kill one of them.
 * Otherwise they run as they would alone. */
#pragma once

#include "target/linux/spawn.h"
#include "target/observe/observer.h"

/* A fault that was given to a handler. The thread may still be in that, or have left it long ago. */
struct caught_fault {
    siginfo_t info;
    uint64_t pc;
    uint64_t sp;
};

/* Set `is_transparent`, and zero the rest. */
struct follow {
    /* We stand in for the program: a signal sent to us goes to it, and we stop when it does. Otherwise we are its
     * debugger, and Ctrl-C stops it instead of reaching it. */
    bool is_transparent;
    struct observer observer; /* each thread's `context` is its latest struct caught_fault, or NULL */
    pid_t halted_pid;         /* the process whose threads are kept when they stop for us */
    bool is_dump_wanted;      /* SIGQUIT has been sent to us */

    bool awaits_exec;
    bool has_news;
    bool was_asked_to_stop;
    bool is_impatient; /* we are to end now, whatever that cuts short */
    bool stops_too;
    pid_t quit_sender;
    uint64_t quit_ends_ns;
};

/* Leaves the program held at its exec, unless it has ended. False with errno, which is why it cannot be run if
 * `cannot_execute` is set, and else why it cannot be traced. */
MUST_CHECK bool follow_launch(struct follow *follow, const struct spawn_plan *plan, bool *cannot_execute);

/* Serves one turn, of at most until `until_ns`. It gives a thread that is held, until `follow_resume`, because it is
 * about to take a fatal signal or to exit after a caught fault; or NULL. */
struct observed_thread *follow_serve(struct follow *follow, uint64_t until_ns);

/* Lets go on the thread `first`, if that is not 0, and then those that were halted. */
void follow_resume(struct follow *follow, pid_t first);

static inline bool follow_has_ended(const struct follow *follow)
{
    return follow->observer.exit_status >= 0;
}
