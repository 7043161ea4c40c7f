/* Unwinding a copy of a stack, such as perf_event_open takes, after its thread has moved on. */
#ifndef UNSPOOL_SAMPLE_H
#define UNSPOOL_SAMPLE_H

#include <unspool/walk.h>

struct unspool_sample {
    struct unspool_space *space; /* the one that will be walked */
    uint64_t stack_address;      /* where the first byte of the copy was */
    const void *stack;
    size_t stack_size;
    struct unspool_memory memory; /* set by `unspool_sample_options` */
};

/* Sets the `stack` and `memory` of `options`, and leaves the rest. The walk then sees the copy, and whatever cannot
 * have changed since: code and constants, from the modules' files or else the space's reader. A walk that runs off the
 * copy ends as UNSPOOL_END_UNREADABLE. The sample must outlive the walk. */
UNSPOOL_API void unspool_sample_options(struct unspool_sample *sample, struct unspool_walk_options *options);

#endif
