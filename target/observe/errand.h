/* Work that a tracer in another process does by itself, so that the threads need not wait for us to be woken. */
#pragma once

#include "target/observe/observer.h"

/* One end of the line between the tracer and us. */
struct courier {
    int channel;
    bool is_sending;
};

MUST_CHECK bool courier_carry(struct courier courier, void *bytes, size_t size);

struct errand {
    void (*perform)(void *context, const struct stopped_thread *threads); /* while they are held */
    /* Runs at both ends, once they have been let go. */
    bool (*carry)(void *context, const struct stopped_thread *threads, struct courier courier);
    void *context;
};
