/* The auxiliary vector, which the kernel leaves for a new program. */
#pragma once

#include "arch/arch.h"

/* One entry (AT_...); 0 if there is none. */
uint64_t auxv_value(const struct unspool_arch *arch, struct span auxv, uint64_t type);
