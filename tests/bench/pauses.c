/* pauses THREADS: that many threads wait, while one more reads the clock without pause, 30 calls deep. For each line
 * that arrives it prints the longest gap since the last, in milliseconds. Time spent waiting for a CPU is left out, so
 * that other load does not count. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    GAP_NS = 5000, /* many times the cost of one reading */
    DEPTH = 30,
};

static _Atomic long long longest_ns;

static long long clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long queued_ns(int schedule)
{
    char line[100] = "", *second;
    if (pread(schedule, line, sizeof line - 1, 0) <= 0)
        exit(1);
    strtoll(line, &second, 10);
    return strtoll(second, NULL, 10);
}

__attribute__((noinline)) static int watch_clock(int depth)
{
    volatile char room[100] = {0};
    if (depth > 0)
        return watch_clock(depth - 1) + room[0];
    int schedule = open("/proc/thread-self/schedstat", O_RDONLY);
    for (long long last = clock_ns(), queued = queued_ns(schedule), now; last > 0; last = now) {
        if ((now = clock_ns()) - last < GAP_NS)
            continue;
        long long before = queued, gap = now - last - ((queued = queued_ns(schedule)) - before);
        longest_ns = gap > longest_ns ? gap : longest_ns;
    }
    return 0;
}

static void *run(void *is_busy)
{
    while (is_busy ? watch_clock(DEPTH) : pause())
        continue;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_t thread;
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i >= 0; i--)
        if (pthread_create(&thread, &attributes, run, i ? NULL : &thread) != 0)
            return 1;
    do {
        printf("%f\n", (double)atomic_exchange(&longest_ns, 0) / 1e6);
        fflush(stdout);
    } while (getchar() != EOF);
    return 0;
}
