/* The ELF files under the debug directories, and the one that --exe names, by build id whatever they are called. */
#pragma once

#include "base/map.h"
#include "cli/options.h"

/* Starts zeroed. */
struct catalogue {
    struct map files;
    size_t entries_seen;
};

/* False if a limit or a lack of memory left some files out. */
MUST_CHECK bool catalogue_fill(struct catalogue *catalogue, const struct options *options);

/* The path of the most informative file with this build id, or NULL. */
const char *catalogue_find(const struct catalogue *catalogue, struct span build_id);
void catalogue_free(struct catalogue *catalogue);
