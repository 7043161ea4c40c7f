/* `unspool profile`. */
#pragma once

#include "cli/options.h"

int profile_main(const struct options *options);
