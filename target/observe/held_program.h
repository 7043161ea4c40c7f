/* A child that has yet to run its program, so that it can be traced or sampled from its start. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

/* Exit statuses, as a shell gives them. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

/* How its standard streams differ from ours. */
enum held_streams {
    HELD_OUTPUT_TO_STDERR = 1 << 0,
    HELD_NO_INPUT = 1 << 1,
};

struct held_program {
    pid_t pid;
    int channel;
};

/* `command` ends with NULL, and is found on PATH. It gets our signal settings as they are now. False with errno. */
MUST_CHECK bool held_program_start(struct held_program *program, char *const *command, unsigned streams);

/* Lets it go on, or makes it exit. */
void held_program_release(struct held_program *program, bool run_it);

/* Call this last, once it has run its program or ended. Gives the errno for which that could not be run, or 0. */
int held_program_finish(struct held_program *program);
