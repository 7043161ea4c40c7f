/* Holding threads of a process still for a moment, and leaving them as they were found, running or stopped.
 *
 * The tracer is a child of ours that does nothing else. So whatever ends us, it lets the threads go unharmed; and where
 * the stop has cut a transfer, it stays behind to finish that, however long it takes. */
#pragma once

#include "target/observe/errand.h"
#include "target/observe/more_registers.h"

/* It starts zeroed, but for the first two members. */
struct freeze {
    bool wants_floats;
    const struct errand *errand; /* NULL to hold the threads until the end */
    float_register_array floats;
    pid_t tracer;
    int channel;
};

/* Stops the threads whose ids are given, and fills in the rest. False with the cause in `refusal`, and then nothing is
 * held. There must be no other thread of ours. */
MUST_CHECK bool freeze_begin(struct freeze *freeze, pid_t pid, struct stopped_thread *threads, size_t count,
                             struct buffer *refusal);
void freeze_end(struct freeze *freeze);
