/* Situations that a debug server finds hard. The argument picks one. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, weak))

static char **arguments;
static pthread_t leader;
volatile long watched, limit = 1000000;
volatile int released;

KEEP int mark(int value)
{
    watched = value;
    return value + 1;
}

static void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static void start(void *(*function)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
}

static void *outlive(void *unused)
{
    pthread_join(leader, NULL);
    say("alone");
    getchar();
    mark(1);
    exit(0);
    return unused;
}

static int leader_exits(void)
{
    leader = pthread_self();
    start(outlive);
    pthread_exit(NULL);
}

static void *replace_program(void *unused)
{
    execl(arguments[0], arguments[0], "report", (char *)NULL);
    return unused;
}

static int exec_from_thread(void)
{
    start(replace_program);
    return pause();
}

static int report(void)
{
    char directory[4096];
    for (char **argument = arguments + 2; *argument; argument++)
        printf("[%s]", *argument);
    printf(" SCENE=%s in %s\n", getenv("SCENE") ? getenv("SCENE") : "", getcwd(directory, sizeof directory));
    return mark(2);
}

static int children(void)
{
    int status;
    if (fork() == 0)
        _exit(mark(4));
    wait(&status);
    int shell_status = system("exit 6"); /* NOLINT */
    printf("fork gave %x, system gave %x\n", status, shell_status);
    return mark(-1);
}

/* Echoes lines, and would say so if a debugger cut its wait short or sent it a signal. */
static int echo(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGTRAP);
    sigdelset(&signals, SIGTERM);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    say("ready");
    for (char line[80];;) {
        if (epoll_wait(poller, &event, 1, -1) != 1)
            say(strerror(errno));
        if (!fgets(line, sizeof line, stdin))
            return 0;
        sigpending(&signals);
        printf("%d %s%s", mark(watched == 0) > 0, sigismember(&signals, SIGINT) ? "signalled " : "", line);
        fflush(stdout);
    }
}

static void *touch(void *unused)
{
    mark(9);
    return unused;
}

static void *spin(void *unused)
{
    while (!released)
        usleep(1000);
    return unused;
}

static int threads(void)
{
    pthread_t thread;
    start(spin);
    pthread_create(&thread, NULL, touch, NULL);
    return pthread_join(thread, NULL);
}

static int loop(void)
{
    long sum = 0;
    /* clang-format off */
    for (long i = 0; i < limit; i++) sum += i; /* the loop */
    /* clang-format on */
    return mark(sum == limit * (limit - 1) / 2) - 2;
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static void *begin_again(void *unused)
{
    execl(arguments[0], arguments[0], arguments[1], (char *)NULL);
    return unused;
}

static int keep_executing(void)
{
    for (int i = 0; i < 16; i++)
        start(wait_for_ever);
    start(begin_again);
    return pause();
}

KEEP int own_trap(void)
{
    __asm__ volatile("at_own_trap: int3");
    return mark(3);
}

static int in_clone(void *outlives)
{
    if (outlives) {
        getchar();
        return dprintf(STDOUT_FILENO, "the clone got %d\n", mark(7)) < 0;
    }
    return mark(4);
}

/* Neither threads nor forks: processes that share our memory, and send no SIGCHLD. The second outlives us. */
static int clones(void)
{
    static _Alignas(16) char stack[1 << 16];
    int status = 0;
    waitpid(clone(in_clone, stack + sizeof stack, CLONE_VM, NULL), &status, __WALL);
    clone(in_clone, stack + sizeof stack, CLONE_VM, stack);
    _exit(WEXITSTATUS(status));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*play)(void);
    } scenes[] = {
        {"leader-exits", leader_exits},
        {"exec", exec_from_thread},
        {"report", report},
        {"children", children},
        {"echo", echo},
        {"threads", threads},
        {"loop", loop},
        {"keep-executing", keep_executing},
        {"own-trap", own_trap},
        {"clones", clones},
    };
    arguments = argv;
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof scenes[0]; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            return scenes[i].play();
    return 2;
}
