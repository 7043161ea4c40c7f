/* subject [tour|count|block]: what the debuggers work on. Each mode exits with 0 only if it was not disturbed. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define LINE_BY_LINE __attribute__((noipa, optimize("O0")))

enum {
    THREADS = 4,
    HITS = 40,
};

volatile int watched;
volatile struct {
    _Alignas(8) char before[5];
    char odd;
} packed;
volatile int hits;
__thread int own = 11;
static pthread_barrier_t barrier;

KEEP int add(int one, int other)
{
    return one + other;
}

LINE_BY_LINE double scale(double value, int factor)
{
    return value * factor;
}

KEEP void in_handler(void)
{
    hits++;
}

KEEP static void handler(int signal)
{
    in_handler();
    watched += signal == 0;
}

KEEP static void interrupted(void)
{
    raise(SIGUSR1);
    hits++;
}

KEEP void in_thread(long index)
{
    __atomic_fetch_add(&hits, 1 + (index < 0), __ATOMIC_SEQ_CST);
}

KEEP static void *worker(void *index)
{
    own = 100 + (int)(long)index;
    pthread_barrier_wait(&barrier);
    in_thread((long)index);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, body, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

LINE_BY_LINE static int tour(void)
{
    int sum = add(2, 3);
    double product = scale(1.5, sum);
    watched = sum;
    packed.before[0] = 1;
    packed.odd = 9;
    signal(SIGUSR1, handler);
    interrupted();
    run_threads(worker);
    return product == 7.5 && hits == 2 + THREADS ? 0 : 1;
}

KEEP void counted(void)
{
    __atomic_fetch_add(&hits, 1, __ATOMIC_SEQ_CST);
}

static void on_alarm(int signal)
{
    (void)signal;
}

static void *count_hits(void *unused)
{
    for (int i = 0; i < HITS; i++)
        counted();
    return unused;
}

KEEP void finished(void)
{
}

static int count(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    run_threads(count_hits);
    signal(SIGALRM, SIG_IGN);
    finished();
    return hits == THREADS * HITS ? 0 : 1;
}

static int gate[2];

KEEP int release(void)
{
    return (int)write(gate[1], "xx", 2);
}

/* A stop makes epoll_wait fail with EINTR unless the debugger hides it. */
KEEP static void *wait_for_event(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, gate[0], &event);
    hits = gettid();
    return epoll_wait(poller, &event, 1, -1) == 1 ? unused : &gate;
}

static int is_asleep(int tid)
{
    char path[40], line[200];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    FILE *file = fopen(path, "r");
    int asleep = file && fgets(line, sizeof line, file) && strstr(line, ") S ");
    if (file)
        fclose(file);
    return asleep;
}

static void *announce(void *unused)
{
    while (!is_asleep(getpid()) || !is_asleep(hits))
        sched_yield();
    puts("subject: blocked");
    return unused;
}

KEEP static int block(void)
{
    pthread_t waiter, announcer;
    void *failed;
    char byte;
    if (pipe(gate) != 0)
        return 1;
    pthread_create(&waiter, NULL, wait_for_event, NULL);
    pthread_create(&announcer, NULL, announce, NULL);
    ssize_t count = read(gate[0], &byte, 1);
    pthread_join(waiter, &failed);
    return (count == 1 ? 0 : 2) | (failed ? 4 : 0);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "tour";
    int status = strcmp(mode, "count") == 0 ? count() : strcmp(mode, "block") == 0 ? block() : tour();
    finished();
    return status;
}
