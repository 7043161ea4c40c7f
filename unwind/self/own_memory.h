/* Reading the calling process's memory with no risk of a fault. All but the set-up is async-signal-safe. */
#pragma once

#include "base/common.h"

#include <pthread.h>
#include <time.h>
#include <unspool/walk.h>

size_t own_memory_read(void *context, uint64_t address, void *buffer, size_t size);

/* The part of one thread's stack that is known to be readable. It starts zeroed. */
struct own_stack {
    pthread_t thread;
    clockid_t identity; /* tells apart two threads that had one pthread_t in turn */
    uintptr_t top;
    uintptr_t checked; /* from here up to `top` */
    uintptr_t floor;   /* the stack cannot reach below this */
};

/* How far the main thread's stack may grow. */
size_t own_stack_limit(void);

/* The calling thread's stack from a little below `sp`, or an empty view if `sp` is on another. */
struct unspool_stack_view own_stack_view(struct own_stack *stack, size_t main_limit, uintptr_t sp);
