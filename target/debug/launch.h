/* Starting to debug. Both ways leave a process in PROCESS_STARTING, which later becomes PROCESS_DEBUGGED with every
 * thread stopped, or goes away with the reason in the target's `failure`. */
#pragma once

#include "target/debug/target.h"

/* Owns its strings. */
struct launch_settings {
    ARRAY(char *) environment; /* changes to ours, in order: NAME=VALUE sets, and NAME alone unsets */
    char *directory;           /* or NULL */
    char *stream_paths[3];     /* NULL leaves standard input, output or error as it is */
    bool use_terminal;         /* streams with no path go to a pty, which becomes the target's `terminal` */
    bool spare_stdio;          /* our standard input and output are the link to the client */
    bool disable_randomization;
    bool use_shell;
    bool shell_expands;   /* the arguments are shell text, not words */
    char *const *wrapper; /* not owned */
};

void launch_settings_clear_environment(struct launch_settings *settings);
void launch_settings_free(struct launch_settings *settings);

/* These give the process's id, or 0 with the reason in `failure`. `command` is NULL-terminated. */
pid_t target_launch(struct target *target, const struct launch_settings *settings, char *const *command);
pid_t target_attach(struct target *target, pid_t pid);

bool target_is_starting(const struct target *target, pid_t pid);
