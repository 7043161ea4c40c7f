/* Work for a debug server: `load hits COUNT IDLE_THREADS`, `load idle 0 IDLE_THREADS`, `load memory|zeros BYTES 0` and
 * `load loop COUNT 0`; and `load shared COUNT BUSY_THREADS`, whose threads share the calls. It is built without
 * optimisation, as a program under a debugger often is. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

volatile long counter;
unsigned char *block;

/* The first instruction after the prologue can be emulated in one function, and must run out of line in the other. */
void emulated(long value)
{
    counter = value;
}

void moved(long value)
{
    __asm__ volatile("incq %0" : "+m"(counter));
    (void)value;
}

long doubled(long value)
{
    return 2 * value;
}

static void *call_doubled(void *count)
{
    for (long i = 0; i < *(long *)count; i++)
        doubled(i);
    return NULL;
}

static void share_calls(long count, long thread_count)
{
    pthread_t threads[256];
    count /= thread_count;
    for (long i = 1; i < thread_count; i++)
        pthread_create(&threads[i], NULL, call_doubled, &count);
    call_doubled(&count);
    for (long i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
}

void ready(void)
{
}

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void fill(size_t size)
{
    block = malloc(size);
    unsigned state = 1;
    for (size_t i = 0; block && i < size; i++, state = state * 1103515245 + 12345)
        block[i] = (unsigned char)(state >> 16);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long count = strtol(argv[2], NULL, 10);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    long thread_count = strtol(argv[3], NULL, 10);
    for (long i = 0; i < thread_count && strcmp(argv[1], "shared") != 0; i++)
        pthread_create(&(pthread_t){0}, &small, idle, NULL);
    if (strcmp(argv[1], "memory") == 0)
        fill((size_t)count);
    if (strcmp(argv[1], "zeros") == 0)
        block = calloc(1, (size_t)count);
    if (strcmp(argv[1], "idle") == 0) {
        puts("idle");
        fflush(stdout);
        idle(NULL);
    }
    ready();
    double start = seconds();
    for (long i = 0; strcmp(argv[1], "hits") == 0 && i < count; i++) {
        emulated(i);
        moved(i);
    }
    if (strcmp(argv[1], "shared") == 0)
        share_calls(count, thread_count);
    /* clang-format off */
    if (strcmp(argv[1], "loop") == 0) {
        for (long i = 0; i < count; i++) counter += i; /* the loop */
    }
    /* clang-format on */
    volatile double elapsed = seconds() - start;
    ready();
    return elapsed < 0;
}
