/* A program with a little of everything, for a debugger to look at. Its argument picks what it does. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, weak))

volatile int exit_code = 1;
volatile int keep_spinning = 1;
volatile long watched;
__thread int own_number = -1;
static pthread_barrier_t started;
static char numbers[1024];

KEEP int triple(int value)
{
    return 3 * value;
}

KEEP int inner(int value)
{
    watched = value;
    printf("inner got %d\n", value);
    fflush(stdout);
    return triple(value) + 1;
}

KEEP int outer(int value)
{
    return inner(value + 1) + 1;
}

KEEP void idle(int depth)
{
    if (depth > 0) {
        idle(depth - 1);
        watched += depth;
        return;
    }
    pthread_barrier_wait(&started);
    while (keep_spinning)
        pause();
}

static void *worker(void *number)
{
    own_number = (int)((char *)number - numbers);
    pthread_setname_np(pthread_self(), "worker");
    idle(2);
    return NULL;
}

KEEP void threads_ready(void)
{
    __asm__ volatile("");
}

static void start_threads(long count)
{
    pthread_barrier_init(&started, NULL, (unsigned)count + 1);
    for (long number = 1; number <= count; number++) {
        pthread_t thread;
        pthread_create(&thread, NULL, worker, numbers + number);
    }
    pthread_barrier_wait(&started);
    threads_ready();
}

KEEP void in_child(void)
{
    _exit(7);
}

static int child_status(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 100;
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "";
    own_number = 100;
    if (strcmp(what, "fork") == 0) {
        pid_t child = fork();
        if (child == 0)
            in_child();
        return child_status(child);
    }
    if (strcmp(what, "vfork") == 0) {
        pid_t child = vfork();
        if (child == 0) {
            execl(argv[0], argv[0], "quit", NULL);
            _exit(1);
        }
        return triple(child_status(child));
    }
    if (strcmp(what, "exec") == 0)
        execl(argv[0], argv[0], "quit", NULL);
    if (strcmp(what, "quit") == 0)
        return triple(2);
    if (strcmp(what, "signal") == 0)
        raise(SIGUSR1);
    start_threads(argc > 2 ? strtol(argv[2], NULL, 10) : 2);
    outer(20);
    while (strcmp(what, "spin") == 0 && keep_spinning)
        usleep(1000);
    return exit_code;
}
