/* What `monitor bt --args --locals` adds to a thread's frames: source lines, inlined calls and variables. */
#pragma once

#include "target/value_frames.h"

/* Set the first two members, and zero the rest. */
struct frame_values {
    bool wants_arguments;
    bool wants_locals;
    struct value_frames frames;
    struct variables variables;
    struct unspool_names *names;
};

/* For the innermost frames of a stopped thread. It uses the shared walker. */
MUST_CHECK enum status frame_values_read(struct frame_values *values, struct thread *thread,
                                         const struct unspool_registers *registers);

/* The lines that go beneath a frame. */
void frame_values_print(const struct frame_values *values, size_t number, struct buffer *out);

void frame_values_free(struct frame_values *values);
