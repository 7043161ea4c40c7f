/* The frames of a stopped thread, with the registers that their variables are read from. */
#pragma once

#include "target/target.h"
#include "unwind/values/values.h"

enum {
    VALUE_FRAME_LIMIT = 512, /* at each end of a stack, that get values */
};

/* It starts zeroed. */
struct value_frames {
    ARRAY(struct value_frame) list;
    ARRAY(struct other_register *) arrays;
};

struct wanted_frames {
    struct process *process;
    struct thread *thread; /* or NULL, and then its floating-point registers are not known */
    const struct unspool_registers *registers;
    struct unspool_walk_options walk;
    struct range numbers;
};

/* Walks the stack, and adds those frames and some of their callers, in order. False when out of memory. */
MUST_CHECK bool value_frames_add(struct value_frames *frames, const struct wanted_frames *wanted);
void value_frames_free(struct value_frames *frames);
