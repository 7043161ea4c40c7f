/* Work for a profiler to find. The first argument picks what it does, and the second is for how many CPU seconds. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, weak))

static volatile unsigned sink;
static double seconds = 1e9;

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

KEEP void spin(unsigned turns)
{
    unsigned value = sink;
    while (turns--)
        value = value * value + turns;
    sink = value;
}

KEEP void seventy(void)
{
    spin(70000);
    sink++;
}

KEEP void thirty(void)
{
    spin(30000);
    sink++;
}

KEEP void share(void)
{
    seventy();
    thirty();
    sink++;
}

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

KEEP void use_library(void)
{
    char(*words)[24] = malloc(200 * sizeof *words);
    for (int i = 0; i < 200; i++)
        snprintf(words[i], sizeof *words, "%g", strtod("1.5", NULL) * (i * 7919 % 200));
    qsort(words, 200, sizeof *words, compare);
    free(words);
}

KEEP void repeat(void (*work)(void))
{
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (int i = 0; i < 20; i++)
            work();
}

KEEP void *in_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "<a;b&\"\x1b\xff>");
    repeat(thirty);
    return unused;
}

KEEP void in_child(void)
{
    repeat(thirty);
    _exit(0);
}

KEEP void in_new_library(const char *path)
{
    repeat((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "plugged_in"));
    sink++;
}

KEEP void plugged_in(void)
{
    for (int i = 0; i < 50000; i++)
        sink = sink * 3 + 1;
}

static int start_family(char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    if (fork() == 0)
        in_child();
    wait(NULL);
    in_new_library(arguments[3]);
    if (fork() == 0)
        _exit(execl(arguments[0], arguments[0], "library", arguments[2], NULL));
    return wait(NULL) < 0;
}

KEEP void descend(int depth)
{
    volatile char room[1000];
    if (depth > 0)
        descend(depth - 1);
    else
        repeat(thirty);
    room[0] = 0;
}

/* Its frame can only be found through the frame pointer, which /proc does not show. */
KEEP int await_nothing(int size)
{
    struct epoll_event events[size];
    return epoll_wait(epoll_create1(0), events, size, 400);
}

static void note(int signal_number)
{
    sink += (unsigned)signal_number;
}

/* Succeeds if a timeout runs out and no signal is lost. */
KEEP int block(void)
{
    int events = await_nothing((int)sink + 1);
    signal(SIGUSR1, note);
    for (int i = 0; i < 200; i++)
        raise(SIGUSR1);
    return events != 0 || sink != 200 * SIGUSR1;
}

/* Succeeds if one blocked write is not cut short. */
KEEP int write_much(void)
{
    static char much[1 << 20];
    return write(STDOUT_FILENO, much, sizeof much) != sizeof much;
}

int main(int argc, char **argv)
{
    if (argc > 2)
        seconds = strtod(argv[2], NULL);
    puts("started");
    fflush(stdout);
    if (strcmp(argv[1], "family") == 0)
        return getchar() == 'x' || start_family(argv);
    if (strcmp(argv[1], "block") == 0)
        return block() != 0;
    if (strcmp(argv[1], "write") == 0)
        return write_much() != 0;
    if (strcmp(argv[1], "deep") == 0)
        descend(200);
    else
        repeat(strcmp(argv[1], "library") == 0 ? use_library : share);
    return strcmp(argv[1], "fail") == 0 ? 7 : 0;
}
