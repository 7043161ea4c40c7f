/* The files that --memory names: raw bytes, Intel HEX or S-records. */
#pragma once

#include "arch/arch.h"
#include "target/dump/regions.h"
#include "target/target.h"

/* Adds them all, and settles the regions. False, with a failure, if two overlap or one does not fit. */
MUST_CHECK bool memory_files_read(struct target *target, const struct unspool_arch *arch, struct regions *memory);
