/* The one parser of every subcommand's words. */
#pragma once

#include "cli/options.h"

struct subcommand {
    const char *name;
    enum command command;
    int (*run)(const struct options *options);
    unsigned targets;    /* of 1 << enum target_kind; it needs exactly one of these, unless there are none */
    const char *operand; /* what its one operand is, which goes to `input`; NULL if operands are process ids */
    bool reads_stdin;    /* where the operand is left out */
    const char *summary;
    const char *synopsis; /* a line for each form, less the command's name */
    const char *examples;
};

/* Parses the words after the command's name. On a usage error it prints one line and returns false. */
MUST_CHECK bool command_line_parse(const struct subcommand *subcommand, char **words, struct options *options);
void command_line_free(struct options *options);
