#include "stub/linux/freeze.h"

#include <errno.h>

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

static void *run_tracer(void *context)
{
    struct freeze *freeze = context;
    freeze->error = halt_gather(&freeze->halt) ? 0 : errno;
    sem_post(&freeze->gathered);
    await(&freeze->finished);
    halt_detach(&freeze->halt);
    return NULL;
}

static void let_go(struct freeze *freeze)
{
    if (!freeze->is_active)
        return;
    sem_post(&freeze->finished);
    pthread_join(freeze->tracer, NULL);
    sem_destroy(&freeze->gathered);
    sem_destroy(&freeze->finished);
    freeze->is_active = false;
}

bool freeze_begin(struct freeze *freeze, pid_t pid, pid_t only_tid)
{
    *freeze = (struct freeze){.halt = {.pid = pid, .only_tid = only_tid, .seize = true}};
    sem_init(&freeze->gathered, 0, 0);
    sem_init(&freeze->finished, 0, 0);

    /* The tracer inherits the full mask. We keep only SIGCHLD blocked, so that it is left for the tracer to take. */
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&freeze->tracer, NULL, run_tracer, freeze);
    sigset_t waiting = usual;
    sigaddset(&waiting, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &waiting, NULL);
    freeze->is_active = error == 0;
    if (freeze->is_active) {
        await(&freeze->gathered);
        error = freeze->error;
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    if (error)
        let_go(freeze);
    errno = error;
    return !error;
}

void freeze_end(struct freeze *freeze)
{
    let_go(freeze);
    halt_free(&freeze->halt);
}
