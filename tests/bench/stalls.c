/* Reads the clock without pause for a second of CPU time, 40 calls deep, and prints the percentage of its time that
 * went missing between readings. Time spent waiting for a CPU is left out, so that other load does not count. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    STALL_NS = 500, /* many times the cost of one reading */
    RUN_NS = 1000000000,
};

static long long clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long queued_ns(void)
{
    char line[100], *second;
    FILE *file = fopen("/proc/self/schedstat", "r");
    if (!file || !fgets(line, sizeof line, file))
        exit(1);
    fclose(file);
    strtoll(line, &second, 10);
    return strtoll(second, NULL, 10);
}

__attribute__((noinline)) static double measure(int depth)
{
    volatile char room[100] = {0};
    if (depth > 0)
        return measure(depth - 1) + room[0];
    long long ran = 0, start = clock_ns(), queued = queued_ns();
    for (long long last = start, now; ran < RUN_NS; last = now)
        if ((now = clock_ns()) - last < STALL_NS)
            ran += now - last;
    queued = queued_ns() - queued;
    return 100 * (double)(clock_ns() - start - queued - ran) / (double)ran;
}

int main(void)
{
    printf("stalled %.3f\n", measure(40));
    return 0;
}
