/* What tracepoints are put in. It exits with 0 only if it was not disturbed. */
#include <pthread.h>
#include <stdatomic.h>

enum {
    ROUNDS = 100,
    THREADS = 4,
};

int total, latest, uncollected;
static atomic_int shared;

__attribute__((weak)) void visit(int index, const char *name)
{
    total += index;
    uncollected += name[0];
}

__attribute__((weak)) void in_thread(void)
{
    shared++;
}

__attribute__((weak)) void finished(void)
{
}

static void *work(void *unused)
{
    for (int i = 0; i < ROUNDS; i++)
        in_thread();
    return unused;
}

int main(void)
{
    for (latest = 0; latest < ROUNDS; latest++)
        visit(latest, latest % 2 ? "odd" : "even");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], 0, work, 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], 0);
    finished();
    return total != ROUNDS * (ROUNDS - 1) / 2 || shared != THREADS * ROUNDS;
}
