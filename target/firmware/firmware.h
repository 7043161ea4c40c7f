/* What a probe's stub and a RAM dump have in common when the target is a chip with no operating system. */
#pragma once

#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"
#include "unwind/elf/image.h"

/* Cortex-M if the file's build attributes say so, and otherwise NULL. */
const struct unspool_arch *firmware_arch(struct image *exe);

/* Applies --set-register. False, with a failure, for a name that the CPU lacks or a value too wide for it. */
MUST_CHECK bool firmware_set_registers(struct target *target, const struct unspool_arch *arch,
                                       struct unspool_registers *registers);

/* Whether a read is one whole fault or exception status register, which reading does not change. The walk and
 * `firmware_examine` read these through the space's memory, so a guard must let them by, and widen none to a block. */
bool firmware_is_status_register(const struct unspool_arch *arch, uint64_t address, size_t size);

/* The value that --set-register gave for the status register at `address`, if it gave one. */
bool firmware_given_status(const struct target_request *request, uint64_t address, uint64_t *value);

/* For a stopped thread in a space that has its files: says in its note why it faulted, and supplies a Cortex-M's
 * process stack pointer if that is missing and a handler holds a copy. */
void firmware_examine(struct target *target, struct thread_snapshot *thread);
