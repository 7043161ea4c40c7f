/* Prints the warm CPU nanoseconds a frame of each way to walk the calling thread, for a stack of distinct functions. */
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unspool.h>

enum {
    CAPACITY = 128,
    ROUNDS = 15,
};

static struct unspool_self *self;
static int (*glibc_backtrace)(void **, int); /* libunwind exports a `backtrace` of its own */
static struct unspool_walker *walker;
static struct unspool_sample sample;
static struct unspool_registers sample_registers;

static size_t with_unspool(void *pcs)
{
    return unspool_self_backtrace(self, NULL, pcs, CAPACITY);
}

static size_t with_copy(void *pcs)
{
    struct unspool_walk_options options = {.return_pc = true};
    unspool_sample_options(&sample, &options);
    return unspool_backtrace(walker, sample.space, &sample_registers, &options, pcs, CAPACITY);
}

static size_t with_cursor(void *pcs)
{
    struct unspool_self_walk walk;
    size_t count = 0;
    if (!unspool_self_begin(self, NULL, &walk))
        abort();
    for (struct unspool_frame frame; count < CAPACITY && unspool_walk_step(walk.walker, &frame);)
        ((uint64_t *)pcs)[count++] = frame.pc;
    unspool_self_finish(&walk);
    return count;
}

static size_t with_libunwind(void *pcs)
{
    return (size_t)unw_backtrace(pcs, CAPACITY);
}

static size_t with_glibc(void *pcs)
{
    return (size_t)glibc_backtrace(pcs, CAPACITY);
}

static const struct {
    const char *name;
    size_t (*walk)(void *pcs);
    int repeats;
} methods[] = {{"unspool", with_unspool, 20000},
               {"copy", with_copy, 20000},
               {"cursor", with_cursor, 2000},
               {"libunwind", with_libunwind, 20000},
               {"glibc", with_glibc, 1000}};

enum {
    METHOD_COUNT = sizeof methods / sizeof *methods,
};

static double cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

__attribute__((noinline)) static void copy_stack(void)
{
    struct unspool_self_walk walk;
    struct unspool_frame frame;
    if (!unspool_self_begin(self, NULL, &walk) || !unspool_walk_step(walk.walker, &frame))
        abort();
    sample_registers = *unspool_walk_registers(walk.walker);
    sample = (struct unspool_sample){.space = walk.space, .stack_address = frame.sp};
    while (unspool_walk_step(walk.walker, &frame))
        sample.stack_size = (size_t)(frame.sp - sample.stack_address);
    sample.stack = memcpy(malloc(sample.stack_size), (void *)(uintptr_t)sample.stack_address, sample.stack_size);
    unspool_self_finish(&walk);
}

static int by_value(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

__attribute__((noinline)) static int measure(int seed)
{
    uint64_t pcs[CAPACITY];
    double costs[METHOD_COUNT][ROUNDS];
    size_t frames[METHOD_COUNT];
    copy_stack();
    for (int round = 0; round < ROUNDS; round++) {
        for (int method = 0; method < METHOD_COUNT; method++) {
            frames[method] = methods[method].walk(pcs);
            double start = cpu_nanoseconds();
            for (int i = 0; i < methods[method].repeats; i++)
                methods[method].walk(pcs);
            costs[method][round] = (cpu_nanoseconds() - start) / methods[method].repeats / (double)frames[method];
        }
    }
    for (int method = 0; method < METHOD_COUNT; method++) {
        qsort(costs[method], ROUNDS, sizeof(double), by_value);
        printf("%s %zu %f\n", methods[method].name, frames[method], costs[method][ROUNDS / 2]);
    }
    return seed;
}

/* Each keeps a value across its call, and so saves a register, and has a frame of its own size. */
#define LEVEL(name, inner, words)                       \
    __attribute__((noinline)) static int name(int seed) \
    {                                                   \
        volatile int local[words];                      \
        local[0] = seed;                                \
        return inner(seed + 1) * seed + local[0];       \
    }
#define FIVE_LEVELS(name, inner) \
    LEVEL(name##1, inner, 1)     \
    LEVEL(name##2, name##1, 9)   \
    LEVEL(name##3, name##2, 4)   \
    LEVEL(name##4, name##3, 30)  \
    LEVEL(name, name##4, 2)

FIVE_LEVELS(a, measure)
FIVE_LEVELS(b, a)
FIVE_LEVELS(c, b)
FIVE_LEVELS(d, c)
FIVE_LEVELS(e, d)
FIVE_LEVELS(f, e)

int main(int argc, char **argv)
{
    (void)argv;
    glibc_backtrace = (int (*)(void **, int))dlsym(dlopen("libc.so.6", RTLD_NOW), "backtrace");
    walker = unspool_walker_create(malloc(UNSPOOL_WALKER_DEFAULT_SIZE), UNSPOOL_WALKER_DEFAULT_SIZE);
    double start = cpu_nanoseconds();
    if (unspool_self_create(NULL, &self) != UNSPOOL_OK)
        return 1;
    double created = cpu_nanoseconds();
    unspool_self_refresh(self);
    printf("create 1 %f\nrefresh 1 %f\n", created - start, cpu_nanoseconds() - created);
    return f(argc) == 0;
}
