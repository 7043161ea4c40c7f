/* Prints the CPU nanoseconds that a warm walk of this program's own stack takes for each frame. */
#include <stdio.h>
#include <time.h>
#include <unspool.h>

enum {
    DEPTH = 100,
    WALKS = 50000,
};

static struct unspool_self *self;
static volatile int sink;

static double cpu_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

__attribute__((noinline)) static double descend(int depth)
{
    if (depth > 0) {
        double cost = descend(depth - 1);
        sink = depth;
        return cost;
    }
    uint64_t pcs[2 * DEPTH];
    size_t frames = unspool_self_backtrace(self, NULL, pcs, 2 * DEPTH);
    double start = cpu_nanoseconds();
    for (int walk = 0; walk < WALKS; walk++)
        sink = (int)unspool_self_backtrace(self, NULL, pcs, 2 * DEPTH);
    return frames > DEPTH ? (cpu_nanoseconds() - start) / WALKS / (double)frames : 0;
}

int main(void)
{
    if (unspool_self_create(NULL, &self) != UNSPOOL_OK)
        return 1;
    double cost = descend(DEPTH);
    printf("%f\n", cost);
    return cost == 0;
}
