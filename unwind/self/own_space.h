/* The calling process's modules, as its dynamic linker lists them. */
#pragma once

#include "base/status.h"

#include <unspool/space.h>

/* Makes a new, prepared space with the accessors and options of `previous`, and with those of its modules that are
 * still loaded. Walks may be using `previous` meanwhile. */
MUST_CHECK enum status own_space_create(struct unspool_space *previous, struct unspool_space **space);

int own_file_open(void *context, const struct unspool_mapping *mapping);
