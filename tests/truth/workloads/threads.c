/* Stacks with other roots: a pthread, a raw clone and a vfork child. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "workload.h"

#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static volatile int progress;

SEPARATE static void advance(void)
{
    progress++;
}

static void *worker(void *argument)
{
    pthread_once(&once, advance);
    pthread_mutex_lock(&lock);
    advance();
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    return argument;
}

static int cloned(void *argument)
{
    advance();
    return argument != NULL;
}

SEPARATE static void use_thread(void)
{
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, worker, NULL);
    while (progress < 2)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}

SEPARATE static void use_children(void)
{
    static _Alignas(16) char stack[1 << 14];
    waitpid(clone(cloned, stack + sizeof stack, CLONE_VM, NULL), NULL, __WALL);
    pid_t child = vfork();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

int exercise_threads(void)
{
    use_thread();
    use_children();
    return progress != 3;
}
