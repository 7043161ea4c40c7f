/* Starting a child that is traced before it runs anything. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

struct spawn_plan {
    char *const *command;     /* NULL-terminated; the program is looked for as by execvp */
    char *const *environment; /* changes to ours: NAME=VALUE sets, and NAME alone unsets */
    size_t environment_count;
    const char *directory;       /* or NULL */
    const char *stream_paths[3]; /* or NULL */
    const char
        *terminal;    /* a pty for its other streams, or NULL. It does not control it, so no SIGHUP follows our exit */
    bool spare_stdio; /* keep it away from our standard input and output */
    bool disable_randomization;
    unsigned trace_options;
};

/* Gives the child's id, or 0 with a line in `failure`. If the child then exits without an exec, it has left one line
 * of explanation to be read from `report`, which the caller closes. */
pid_t spawn_traced(const struct spawn_plan *plan, int *report, struct buffer *failure);

/* A new pty that does not echo or translate. Gives our end, non-blocking, and appends the other's path; or -1. */
int spawn_open_terminal(struct buffer *path);

/* A child takes over our terminal, as a shell's job would. This takes it back. */
void spawn_reclaim_terminal(void);
