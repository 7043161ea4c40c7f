/* How a client wants its programs started. */
#pragma once

#include "base/buffer.h"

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
