/* Tracing is done by a child of the process that the user started, so that it ends in good order whatever is done to
 * that one: threads would freeze while it was suspended, and its death would leave them at our traps or in a call that
 * is half made. The user's process, the *front*, only passes signals on, and ends as the child does. */
#pragma once

#include "base/common.h"

#include <signal.h>

/* Returns in the child, with the signal settings that the front had. False with errno. */
MUST_CHECK bool front_split(const sigset_t *relayed);

/* Takes the child out of the job, once it has started any program that belongs there. */
void front_leave_job(void);

/* The front's id, or 0 if there has been no split. */
pid_t front_pid(void);

/* The process group that the user's shell knows, with or without a split. */
pid_t front_job(void);

bool front_has_gone(void);
bool front_is_in_background(void);

/* Whether a relayed signal came from the terminal, which has sent it to the whole job. */
bool front_signal_is_from_terminal(const siginfo_t *info);

/* Lets the front end with a status as `wait` gives it. The child stays behind, with no descriptor that it inherited. */
void front_dismiss(int wait_status);

static inline int front_exit_with(int status)
{
    return status << 8;
}
