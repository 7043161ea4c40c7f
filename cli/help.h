/* What --help prints. */
#pragma once

#include "cli/command_line.h"

#include <stdio.h>

/* The list ends with a row that has no name. */
void help_overview(FILE *out, const struct subcommand *subcommands);
void help_subcommand(FILE *out, const struct subcommand *subcommand);
