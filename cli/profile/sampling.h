/* One run of a sampler: choosing it, attaching it, and serving it until the profile ends. */
#pragma once

#include "cli/options.h"
#include "cli/profile/collector.h"
#include "target/linux/spawn.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    ENDING_SIGNAL_COUNT = 3,
};

extern const int ending_signals[ENDING_SIGNAL_COUNT];

/* Returns in a child of the command, which is passed the signals that end a profile. False with errno. */
MUST_CHECK bool sampling_split(void);

/* Set the first four members, and zero the rest. */
struct sampling {
    const struct options *options;
    struct collector *collector;
    pid_array pids;         /* those that were named: the profile ends with the last of them */
    struct spawned program; /* `pid` is 0 if we did not start it */

    const char *mechanism; /* NULL if sampling could not start */
    bool has_ended;        /* with its target */
    int ending_signal;     /* 0 if none ended it */
    bool came_from_terminal;
    bool is_lingering; /* the sampler is still finishing a call for a thread */

    int exit_status;
    bool has_thread;
    pthread_t thread;
    sem_t stopped;
};

/* Returns once the tally is complete. False after a complaint. Call `sampling_finish` either way. */
MUST_CHECK bool sampling_run(struct sampling *sampling);

/* Waits until the sampler has left. Gives the program's exit status if it was the one to collect that, and else -1. */
int sampling_finish(struct sampling *sampling);
