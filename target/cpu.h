/* A CPU as one process has it, and the points that its debug registers can hold. */
#pragma once

#include "arch/arch.h"

enum {
    REGISTER_SIZE_LIMIT = 1024,
};

/* A 64-bit kernel also runs 32-bit programs, and not every chip has every register. */
struct target_cpu {
    const struct unspool_arch *arch;
    uint32_t features;        /* bit n is set if it has `arch->features[n]` */
    bool hardware_step;       /* else the server steps with temporary traps */
    bool watch_before_access; /* a watchpoint stops the thread before the instruction, not after */
    bool kernel_does_atomics; /* and fails them on a page that is protected */
    uint8_t watch_slots;
    const char *lldb_aliases; /* a <feature> of registers that lldb derives from others, or NULL */
};

/* Numbered as in `Z` packets. */
enum point_kind {
    POINT_EXECUTE = 1,
    POINT_WRITE,
    POINT_READ,
    POINT_ACCESS,
};

struct hardware_point {
    enum point_kind kind;
    uint64_t address;
    uint64_t length; /* for POINT_EXECUTE, the packet's kind */
};
