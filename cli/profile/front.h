/* A profile is taken by a child of the command, which goes on serving the threads that it traces whatever is done to
 * the command: they would freeze while it was suspended, and a call that it was finishing would be left half made. The
 * command itself only passes on the signals that end a profile, and waits. */
#pragma once

#include "base/common.h"

#include <signal.h>

enum {
    FRONT_SIGNAL_COUNT = 3,
};

extern const int front_signals[FRONT_SIGNAL_COUNT];

/* Returns in the child, with the signal settings that the command had. False with errno. */
MUST_CHECK bool front_split(void);

/* Takes the child out of the job, once it has started any program that belongs there. */
void front_leave_job(void);

bool front_has_gone(void);
bool front_is_in_background(void);

/* Whether one of `front_signals` came from the terminal, which has sent it to the whole job. */
bool front_signal_is_from_terminal(const siginfo_t *info);

/* Lets the command exit with `status` while the child stays behind, with no standard streams. */
void front_dismiss(int status);
