/* `unspool audit`. */
#pragma once

#include "cli/options.h"

int audit_main(const struct options *options);
