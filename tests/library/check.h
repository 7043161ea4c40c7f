/* For test programs that must also run in signal handlers and on other CPUs, where cmocka cannot. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition), _Exit(1)))

/* Keeps a function's frame: it is neither inlined nor left by a tail call. */
#define FRAME __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
