/* Names for a tally's sites, found once for each file when sampling is over. */
#pragma once

#include "cli/profile/tally.h"
#include "target/request.h"
#include "target/space.h"

/* Gives every site at least one level. `target` is not open, and lends its space. False when out of memory. */
MUST_CHECK bool tally_name_sites(struct tally *tally, struct target *target);
