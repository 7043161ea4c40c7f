/* `unspool shell`. */
#pragma once

#include "cli/options.h"

int shell_main(const struct options *options);
