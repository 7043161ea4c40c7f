/* scenes NAME [NUMBER]: reaches a state worth a backtrace, under main, library_entry, library_hidden and perform.
 * A scene that waits prints "ready" first, and ends when its input does. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scenes.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef OTHER_BUILD
#define perform impostor_perform
#endif

static long number;
static int *volatile wild = (int *)0x120;
static void (*volatile nowhere)(void);
static pthread_barrier_t started;

static void say(const char *line)
{
    if (write(STDOUT_FILENO, line, strlen(line)) < 0)
        _exit(1);
}

KEEP static void await_input(void)
{
    char byte;
    say("ready\n");
    while (read(STDIN_FILENO, &byte, 1) > 0) /* line of await_input */
        say("echo\n");
    sink++;
}

KEEP static void await_condition(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    say("ready\n");
    while (sink >= 0)
        pthread_cond_wait(&never, &mutex);
}

KEEP static void await_epoll(void)
{
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    say("ready\n");
    say(epoll_wait(poller, &event, 1, -1) == 1 ? "input\n" : errno == EINTR ? "EINTR\n" : "error\n");
    sink++;
}

KEEP static void handler(int signal_number)
{
    await_input();
    _exit(signal_number);
}

static void catch_on_own_stack(int signal_number)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

KEEP static void raise_signal(void)
{
    catch_on_own_stack(SIGUSR1);
    raise(SIGUSR1);
    sink++;
}

KEEP static void call_null(void)
{
    if (number)
        catch_on_own_stack(SIGSEGV);
    nowhere();
    sink++;
}

KEEP static void fault(void)
{
    *wild = 1; /* line of fault */
    sink++;
}

KEEP static void recurse(long depth)
{
    volatile char frame[48];
    frame[0] = 0;
    if (depth != number)
        recurse(depth + 1);
    else
        await_input();
    sink += frame[0];
}

/* With no number it overflows the stack. */
KEEP static void descend(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit);
    limit.rlim_cur = 8 << 20;
    setrlimit(RLIMIT_STACK, &limit);
    recurse(1);
    sink++;
}

KEEP static void *worker(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    pthread_barrier_wait(&started);
    while (sink >= 0)
        pause();
    return unused;
}

static void start_workers(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&started, NULL, (unsigned)number + 1);
    for (long i = 0; i < number; i++)
        pthread_create(&(pthread_t){0}, &small, worker, NULL);
    pthread_barrier_wait(&started);
}

KEEP static void with_workers(void)
{
    start_workers();
    await_input();
    sink++;
}

static void *run_fault(void *unused)
{
    fault();
    return unused;
}

KEEP static void fault_in_thread(void)
{
    pthread_t thread;
    start_workers();
    pthread_create(&thread, NULL, run_fault, NULL);
    pthread_join(thread, NULL);
    sink++;
}

KEEP static void fault_in_child(void)
{
    if (fork() == 0)
        fault();
    int status;
    wait(&status);
    exit(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV ? 7 : 1);
}

KEEP static void lose_leader(void)
{
    start_workers();
    say("ready\n");
    pthread_exit(NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

KEEP static void churn(void)
{
    say("ready\n");
    for (pthread_t thread; pthread_create(&thread, NULL, do_nothing, NULL) == 0;)
        pthread_join(thread, NULL);
}

static void *run_again(void *unused)
{
    execl("/proc/self/exe", "scenes", "exec", "30", NULL);
    return unused;
}

/* Starts threads and has one of them replace the program, for ever. It prints a line each time. */
KEEP static void keep_executing(void)
{
    pthread_t thread;
    start_workers();
    say("again\n");
    pthread_create(&thread, NULL, run_again, NULL);
    pthread_join(thread, NULL);
}

/* The child holds its parent in uninterruptible sleep until a byte comes. */
KEEP static void hold_in_vfork(void)
{
    char byte;
    if (vfork() == 0)
        _exit(write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &byte, 1) != 1);
    say("resumed\n");
    pause();
    sink++;
}

/* time() writes through its argument from inside the vDSO. */
KEEP static void fault_in_vdso(void)
{
    if (number)
        catch_on_own_stack(SIGSEGV);
    sink += (int)time((time_t *)wild);
}

KEEP static void take_odd_name(void)
{
    prctl(PR_SET_NAME, "\033[2J\"\\\xff\n\xc3\xa9");
    await_input();
    sink++;
}

KEEP static void give_up(void)
{
    if (sink >= 0)
        abort();
}

static const struct scene {
    const char *name;
    void (*run)(void);
} scenes[] = {
    {"read", await_input},    {"condition", await_condition},
    {"epoll", await_epoll},   {"handler", raise_signal},
    {"null", call_null},      {"fault", fault},
    {"descend", descend},     {"workers", with_workers},
    {"churn", churn},         {"thread-fault", fault_in_thread},
    {"vfork", hold_in_vfork}, {"child-fault", fault_in_child},
    {"vdso", fault_in_vdso},  {"lose-leader", lose_leader},
    {"name", take_odd_name},  {"abort", give_up},
    {"exec", keep_executing},
};
static const struct scene *volatile chosen;

INLINE void perform_inner(void)
{
    chosen->run(); /* line of perform_inner */
    sink++;
}

INLINE void perform_outer(void)
{
    perform_inner(); /* line of perform_outer */
    sink++;
}

KEEP static void perform(void)
{
    perform_outer(); /* line of perform */
    sink++;
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            chosen = &scenes[i];
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (!chosen)
        return 2;
    library_entry(perform); /* line of main */
    return 0;
}
