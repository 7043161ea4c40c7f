/* The words that start a program, through the wrapper and the shell where those are wanted. */
#pragma once

#include "target/debug/launch.h"

/* Starts zeroed. */
struct exec_line {
    ARRAY(char *) words; /* ending with NULL; those that are not the caller's point into `program` and `line` */
    char *program;
    struct buffer line; /* for the shell */
    unsigned execs;     /* until the program itself has begun */
    bool failed;
};

/* False when out of memory. Free it either way. */
MUST_CHECK bool exec_line_make(struct exec_line *made, const struct launch_settings *settings, char *const *command);
void exec_line_free(struct exec_line *made);

/* Appends each argument after a blank, quoted for a shell unless they are its text already. */
void exec_line_add_arguments(struct buffer *line, char *const *arguments, bool are_shell_text);
