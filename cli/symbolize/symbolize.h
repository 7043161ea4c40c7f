/* `unspool symbolize`. */
#pragma once

#include "cli/options.h"

int symbolize_main(const struct options *options);
