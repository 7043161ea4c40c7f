/* stacks THREADS DEPTH: that many threads wait under DEPTH calls, through sixteen functions with inlined calls. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_barrier_t all_deep;
static volatile long sink;

__attribute__((noinline)) static void wait_here(void)
{
    if (pthread_barrier_wait(&all_deep) == PTHREAD_BARRIER_SERIAL_THREAD) { // NOLINT(bugprone-posix-return)
        puts("ready");
        fflush(stdout);
    }
    for (;;)
        pause();
}

#define LEVEL(name, next)                                  \
    static void next(long depth);                          \
    static inline void name##_inlined(long depth)          \
    {                                                      \
        (depth > 1 ? next(depth - 1) : wait_here());       \
        sink += __LINE__;                                  \
    }                                                      \
    __attribute__((noinline)) static void name(long depth) \
    {                                                      \
        name##_inlined(depth);                             \
        sink += depth;                                     \
    }

LEVEL(level_a, level_b)
LEVEL(level_b, level_c)
LEVEL(level_c, level_d)
LEVEL(level_d, level_e)
LEVEL(level_e, level_f)
LEVEL(level_f, level_g)
LEVEL(level_g, level_h)
LEVEL(level_h, level_i)
LEVEL(level_i, level_j)
LEVEL(level_j, level_k)
LEVEL(level_k, level_l)
LEVEL(level_l, level_m)
LEVEL(level_m, level_n)
LEVEL(level_n, level_o)
LEVEL(level_o, level_p)
LEVEL(level_p, level_a)

static void *run(void *depth)
{
    level_a((long)depth);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long threads = strtol(argv[1], NULL, 10);
    long depth = strtol(argv[2], NULL, 10);
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    stack.rlim_cur = stack.rlim_max < (128 << 20) ? stack.rlim_max : 128 << 20;
    setrlimit(RLIMIT_STACK, &stack);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)depth * 64 + (128 << 10));
    pthread_barrier_init(&all_deep, NULL, (unsigned)threads);
    for (pthread_t thread; threads > 1; threads--)
        if (pthread_create(&thread, &attributes, run, (void *)depth) != 0)
            return 1;
    return run((void *)depth) != NULL;
}
