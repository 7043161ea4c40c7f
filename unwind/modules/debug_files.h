/* Finding the files that hold a module's debug information. Each function gives an image for the caller to close, or
 * NULL. A file is taken only if it proves to belong; one that does not is named in a warning. */
#pragma once

#include "unwind/modules/files.h"

#include <unspool/names.h>

/* Who is told about downloads for this module, until it is set again. `observer` may be NULL. */
void debug_files_observe(struct unspool_module *module, const struct unspool_download_observer *observer);

/* The file that `dwz -m` moved the shared parts of `image` to. */
struct image *debug_files_find_supplement(struct unspool_module *module, struct image *image, bool download);

/* Offers `accept` each file that might hold a split unit, the module's .dwp first, and gives the one that it takes. */
struct image *debug_files_find_split(struct unspool_module *module, const char *directory, const char *name,
                                     bool (*accept)(void *context, struct image *image), void *context);
