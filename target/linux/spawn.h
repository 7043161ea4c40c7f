/* Starting a child that is traced or sampled before it runs anything. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

/* Exit statuses, as a shell gives them. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
};

struct spawn_plan {
    char *const *command;     /* NULL-terminated; the program is looked for as by execvp */
    char *const *environment; /* changes to ours: NAME=VALUE sets, and NAME alone unsets */
    size_t environment_count;
    const char *directory;       /* or NULL */
    const char *stream_paths[3]; /* or NULL */
    const char
        *terminal;     /* a pty for its other streams, or NULL. It does not control it, so no SIGHUP follows our exit */
    bool spare_stdio;  /* keep it away from our standard input and output */
    bool spare_output; /* from the second only */
    bool shares_our_job; /* it stays in our process group, and blocks the signals that we do now */
    bool disable_randomization;
    unsigned trace_options;
};

struct spawned {
    pid_t pid;
    int channel;
};

/* Starts a child that waits to be released. False with errno. */
MUST_CHECK bool spawn_held(const struct spawn_plan *plan, struct spawned *child);

/* Lets it go on, or makes it exit. */
void spawn_release(const struct spawned *child, bool run_it);

/* Once it has run its program or ended: gives the errno for which that could not be run, or 0, and appends a line about
 * it to `failure`, which may be NULL. */
int spawn_read_failure(int channel, struct buffer *failure);

/* The same, and then closes the channel. */
int spawn_finish(struct spawned *child);

/* Starts, seizes and releases a child. Gives its id and its channel, which the caller closes; or 0 with a line in
 * `failure`. */
pid_t spawn_traced(const struct spawn_plan *plan, int *channel, struct buffer *failure);

/* A new pty that does not echo or translate. Gives our end, non-blocking, and appends the other's path; or -1. */
int spawn_open_terminal(struct buffer *path);

/* A child takes over our terminal, as a shell's job would. This takes it back. */
void spawn_reclaim_terminal(void);
