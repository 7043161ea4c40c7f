/* signal_storm SAMPLES PLUGIN...: profiling signals, nested in one another, land on threads that are busy in malloc,
 * dlopen and unspool_self_refresh. It ends once it has enough samples, and enough that interrupted another's walk. A
 * walk that took a lock or allocated would hang or crash here. */
#include "check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <unspool.h>

enum {
    THREAD_COUNT = 8,
    CAPACITY = 128,
    SIGNAL_PATIENCE = 2000000000, /* nanoseconds before a signal that was not handled is sent again */
};

struct worker {
    pthread_t thread;
    const char *plugin;
    atomic_llong next_signal; /* it gets as long to work as it spent in its handler, or it might never leave there */
};

static _Thread_local struct worker *own;
static struct unspool_self *self, *nesting_self;
static atomic_uint samples, complete, nested, loads, running;
static atomic_bool stop;
static _Thread_local uint64_t root; /* a return address near the bottom of this thread's stack */
static _Thread_local volatile sig_atomic_t walks_under_way;

static void take_sample(struct unspool_self *from, void *context)
{
    uint64_t pcs[CAPACITY];
    nested += walks_under_way > 0;
    walks_under_way++;
    size_t count = unspool_self_backtrace(from, context, pcs, CAPACITY);
    walks_under_way--;
    CHECK(count > 0);
    samples++;
    for (size_t i = 0; i < count; i++)
        complete += pcs[i] == root;
}

static long long nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void handle(int number, siginfo_t *info, void *context)
{
    (void)info;
    long long start = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    sigset_t nesting; /* ThreadSanitizer runs a handler with every signal blocked */
    sigemptyset(&nesting);
    sigaddset(&nesting, SIGUSR1);
    pthread_sigmask(SIG_UNBLOCK, &nesting, NULL);
    take_sample(self, context);
    if (number == SIGPROF) {
        take_sample(self, NULL);
        take_sample(nesting_self, context);
    }
    own->next_signal = nanoseconds(CLOCK_MONOTONIC) + nanoseconds(CLOCK_THREAD_CPUTIME_ID) - start;
}

/* Chance seldom lands a signal inside a walk, so this reader sends one from there. */
static size_t read_and_interrupt(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct unspool_memory *ready_made = context;
    if (walks_under_way == 1 && address % 128 == 8)
        raise(SIGUSR1);
    return ready_made->read(ready_made->context, address, buffer, size);
}

static void handle_nested(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    take_sample(nesting_self, context);
}

static void churn_heap(void)
{
    void *blocks[32];
    for (unsigned round = 0; round < 200; round++) {
        for (unsigned i = 0; i < 32; i++)
            blocks[i] = memset(malloc(24 + (i * round) % 4000), 0, 24);
        KEEP_FRAME();
        for (unsigned i = 0; i < 32; i++)
            free(blocks[i]);
    }
}

static FRAME void work(const char *plugin)
{
    root = (uintptr_t)__builtin_return_address(0);
    running++;
    while (!stop) {
        void *library = dlopen(plugin, RTLD_NOW);
        CHECK(library && unspool_self_refresh(self) == UNSPOOL_OK);
        ((void (*)(void (*)(void)))dlsym(library, "plugin_call"))(churn_heap);
        CHECK(dlclose(library) == 0);
        loads++;
    }
}

static void *run_thread(void *worker)
{
    own = worker;
    work(own->plugin);
    KEEP_FRAME();
    return NULL;
}

static void set_up(void)
{
    static struct unspool_accessors ready_made;
    unspool_self_accessors(&ready_made);
    struct unspool_accessors interrupting = ready_made;
    interrupting.memory = (struct unspool_memory){read_and_interrupt, &ready_made.memory};
    CHECK(unspool_self_create(NULL, &self) == UNSPOOL_OK);
    CHECK(unspool_self_create(&(struct unspool_self_options){.accessors = &interrupting}, &nesting_self) == UNSPOOL_OK);
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(SIGPROF, &action, NULL) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
    action.sa_sigaction = handle_nested;
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    unsigned wanted = (unsigned)strtoul(argv[1], NULL, 10);
    set_up();
    static struct worker workers[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i].plugin = argv[2 + i % (argc - 2)];
        CHECK(pthread_create(&workers[i].thread, NULL, run_thread, &workers[i]) == 0);
    }
    for (unsigned round = 0; samples < wanted || nested < wanted / 100 || loads < wanted / 100; round++) {
        for (int i = 0; running == THREAD_COUNT && i < THREAD_COUNT; i++) {
            if (workers[i].next_signal <= nanoseconds(CLOCK_MONOTONIC)) {
                workers[i].next_signal = nanoseconds(CLOCK_MONOTONIC) + SIGNAL_PATIENCE;
                pthread_kill(workers[i].thread, round % 2 ? SIGPROF : SIGALRM);
            }
        }
        nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    }
    stop = true;
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(workers[i].thread, NULL);
    unspool_self_destroy(nesting_self);
    unspool_self_destroy(self);
    printf("%u samples, %u complete, %u nested, %u loads\n", samples, complete, nested, loads);
    return 0;
}
