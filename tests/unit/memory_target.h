/* A target that lives in this process's memory, so that packets can be tried with no ptrace. It has two threads and a
 * few pages, and a resumed thread stops at the next breakpoint above its pc, or else exits. */
#pragma once

#include "target/target.h"

enum {
    MEMORY_TARGET_PID = 7,
    MEMORY_TARGET_START = 0x10000, /* where the threads are */
    MEMORY_TARGET_SIZE = 0x4000,
};

#define MEMORY_TARGET_WIDE_TID UINT64_C(0x120000000) /* the second thread's; the first has the pid */

/* With `is_frozen`, it has none of the optional groups of operations. */
struct target *memory_target_create(const struct unspool_arch *arch, bool is_frozen);
