/* What a backtrace needs of a stopped thread. It is all there is of a thread in a dump. */
#pragma once

#include "base/buffer.h"

#include <unspool/walk.h>

enum {
    THREAD_NAME_SIZE = 64,
};

/* A stack that the other side has already walked. */
struct finished_walk {
    ARRAY(struct unspool_frame) frames;
    enum unspool_end end;
    char *end_detail;
};

struct thread_snapshot {
    uint64_t tid;
    char name[THREAD_NAME_SIZE]; /* empty if unknown */
    char signal[16];             /* such as "SIGSEGV"; empty if none */
    uint64_t fault_address;
    bool has_fault_address;
    char note[256]; /* a sentence about the thread's state, such as a fault's cause; empty if none */
    struct unspool_registers registers;
    const struct finished_walk *walked; /* the target owns it; NULL to walk from `registers` */
};
