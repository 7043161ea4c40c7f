/* Why a chip faulted, in a sentence. */
#pragma once

#include "target/firmware/firmware.h"

/* Fills in the thread's note, cause and fault address, if its registers or its dump tell of a fault or trap. */
void firmware_describe_fault(const struct firmware *firmware, struct thread_snapshot *thread);
