/* Running a program under watch, with all its threads and descendants, until a signal is about to kill one of them.
 * Otherwise they run as they would alone. There can be one at a time, since it waits for any child. */
#pragma once

#include "target/observe/halt.h"
#include "target/observe/held_program.h"

struct follow_options {
    char *const *command; /* ends with NULL; found on PATH */
    /* We stand in for the program: a signal sent to us goes to it, and we stop when it does. Otherwise we are its
     * debugger: it starts out stopped, and Ctrl-C stops it instead of reaching it. */
    bool is_transparent;
    unsigned streams; /* enum held_streams */
};

enum follow_state {
    FOLLOW_RUNNING,
    FOLLOW_STOPPED,
    FOLLOW_ENDED,
};

struct follow {
    enum follow_state state;
    pid_t root;
    int exit_status; /* once ended: its code, or 128 plus its signal */

    /* While stopped: one process's threads. If `fatal.si_signo` is set, the first is about to take that signal. */
    struct halt halt;
    siginfo_t fatal;

    bool is_transparent;
    int error;
    bool was_asked_to_stop;
    sigset_t awaited;
};

/* False with errno: ENOENT, EACCES and the like if `cannot_execute` is set, or else why it cannot be traced. */
MUST_CHECK bool follow_launch(struct follow *follow, const struct follow_options *options, bool *cannot_execute);

/* Serves events until the state changes, `timeout_ms` passes (-1: never) or a signal handler runs. False with errno. */
MUST_CHECK bool follow_wait(struct follow *follow, int timeout_ms);

/* Stops the first process. False with errno. */
MUST_CHECK bool follow_interrupt(struct follow *follow);

/* From FOLLOW_STOPPED. A fatal signal takes its course. */
void follow_resume(struct follow *follow);

/* Kills the first process, or lets it go on untraced. Its descendants are let go when we exit. */
void follow_finish(struct follow *follow, bool kill_it);
