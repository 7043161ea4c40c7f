/* The memory map as a whole, data included. Nothing here allocates or writes. */
#pragma once

#include "unwind/modules/module.h"

/* The mapping that holds an address. Its path lives until the space is next changed. */
bool space_region_at(const struct unspool_space *space, uint64_t address, struct unspool_mapping *region);
