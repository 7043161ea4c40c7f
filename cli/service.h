/* `unspool bt` of several processes. */
#pragma once

#include "cli/options.h"
#include "cli/output/printer.h"

/* Prints those that can be read, and returns the exit status. */
int service_backtrace(const struct options *options, struct printer *printer);
