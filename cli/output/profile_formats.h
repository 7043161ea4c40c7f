/* A profile as folded stacks, a flame graph or pprof. The tally's sites have been named. Each gives false when out of
 * memory. */
#pragma once

#include "cli/output/printer.h"
#include "cli/profile/tally.h"

MUST_CHECK bool output_folded(struct printer *printer, const struct tally *tally);
MUST_CHECK bool output_flame_graph(struct printer *printer, const struct tally *tally);
MUST_CHECK bool output_pprof(struct printer *printer, const struct tally *tally);
