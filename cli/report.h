/* Opening a target for a subcommand, and printing what it has to say. */
#pragma once

#include "cli/options.h"
#include "target/target.h"

/* A target that is yet to be opened, if it ever is. NULL, after a complaint, when out of memory. */
struct target *command_create_target(const struct options *options);

/* Prints the reason of any failure since the last call, and passes on the result of the operation. */
bool report_failure(struct target *target, bool ok);

/* Prints the warnings that are new since the last call. */
void report_warnings(struct target *target);

/* Releases and destroys the target, which may be NULL, and says if it could not be left as it was found. */
void command_close_target(struct target *target);
