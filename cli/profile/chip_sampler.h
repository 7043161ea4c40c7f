/* Sampling a chip through a probe's stub: halt it, walk the running stack, and let it go on. */
#pragma once

#include "cli/profile/collector.h"

/* NULL after a complaint. It has nothing to attach to. */
struct sampler *chip_sampler_open(const struct target_request *request, unsigned rate, struct collector *collector);
