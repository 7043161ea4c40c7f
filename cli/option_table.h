/* Every option of `unspool`. The parser, the help and the shell completion all come from these rows. */
#pragma once

#include "cli/option_values.h"

/* A name may have several rows: for different commands, or one without a value and one with. */
struct option_row {
    const char *name;    /* "--name" or "-n, --name"; NULL for a heading of the help */
    const char *value;   /* NULL for a flag; it ends in "..." when the member is a list and the option may repeat */
    unsigned commands;   /* of enum command */
    unsigned targets;    /* of 1 << enum target_kind */
    value_parser *parse; /* a flag's gets no text */
    size_t member;       /* of struct options */
    const char *help;
};

/* Ends with a row that has no help. */
extern const struct option_row option_rows[];

const char *option_long_name(const struct option_row *row);
bool option_repeats(const struct option_row *row);
