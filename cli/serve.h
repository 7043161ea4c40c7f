#pragma once

#include "cli/options.h"

int serve_main(const struct options *options);
