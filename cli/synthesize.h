/* `unspool synthesize`: writes the unwind tables that a file lacks. */
#pragma once

#include "cli/options.h"

int synthesize_main(const struct options *options);
