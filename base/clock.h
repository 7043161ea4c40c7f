/* The monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

enum {
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000,
};

static inline uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline int64_t clock_ms(void)
{
    return (int64_t)(clock_ns() / NS_PER_MS);
}
