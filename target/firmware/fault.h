/* Why a chip faulted, in a sentence. */
#pragma once

#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

/* A Cortex-M status register, from --set-register or else from the target; 0 if neither has it. */
uint32_t firmware_status(const struct target *target, uint32_t address);

/* Fills in the thread's note and fault address, if its registers tell of a fault or trap. */
void firmware_describe_fault(const struct target *target, struct thread_snapshot *thread);
