/* Names for a tally's sites, found once for each file when sampling is over. */
#pragma once

#include "cli/profile/tally.h"
#include "cli/sources/source.h"

/* Gives every site at least one level. `warnings` holds the options and takes warnings. False when out of memory. */
MUST_CHECK bool tally_name_sites(struct tally *tally, struct source *warnings);
