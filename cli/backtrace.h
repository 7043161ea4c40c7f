/* `unspool bt`. */
#pragma once

#include "cli/options.h"

int backtrace_main(const struct options *options);
