/* A shell command that runs beside the event loop, untraced. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

/* The loop reaps every child, so the exit status comes through a pipe. Both descriptors are non-blocking. */
struct shell_job {
    pid_t group;
    int output; /* standard output and error together */
    int status; /* one decimal number, when the command has ended */
};

/* False with errno set. */
MUST_CHECK bool shell_job_start(struct shell_job *job, const char *command, const char *directory);

/* Closes the pipes, and kills the command unless it has `ended`. */
void shell_job_finish(struct shell_job *job, bool ended);
