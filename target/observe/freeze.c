#include "target/observe/freeze.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/linux/process_view.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

enum {
    WATCH_PERIOD_NS = 100000000,
    EXIT_POLL_NS = 20000,
    EXIT_POLL_LIMIT = 100000,
    BLIND_ATTEMPTS = 3,
    ATTEMPT_LIMIT = 1000,
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0 && errno == EINTR)
        continue;
}

/* During an exec the leader is either the thread that waits, or dead. */
static void reap_for_exec(pid_t pid)
{
    struct proc_status leader;
    pid_array tids = {0};
    if (proc_read_status(pid, &leader) && (leader.state == 'D' || leader.state == 'Z') && proc_list_threads(pid, &tids))
        for (size_t i = 1; i < tids.count; i++)
            if (proc_is_dead(tids.items[i]))
                waitpid(tids.items[i], NULL, __WALL | WNOHANG);
    free(tids.items);
}

/* An exec waits for the threads that it killed to be reaped, and a seize waits for the exec. So while the tracer is
 * held up, we reap for it. */
static void await_gathering(struct freeze *freeze, pid_t pid)
{
    for (;; reap_for_exec(pid)) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + WATCH_PERIOD_NS) / NS_PER_SECOND;
        deadline.tv_nsec = (deadline.tv_nsec + WATCH_PERIOD_NS) % NS_PER_SECOND;
        if (sem_timedwait(&freeze->gathered, &deadline) == 0)
            return;
    }
}

static void *run_tracer(void *context)
{
    struct freeze *freeze = context;
    freeze->tracer_tid = (pid_t)syscall(SYS_gettid);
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
    /* A join returns before the kernel has let go of the threads that we could not detach from. */
    for (int i = 0; i < EXIT_POLL_LIMIT && syscall(SYS_tgkill, getpid(), freeze->tracer_tid, 0) == 0; i++)
        nanosleep(&(struct timespec){.tv_nsec = EXIT_POLL_NS}, NULL);
    sem_destroy(&freeze->gathered);
    sem_destroy(&freeze->finished);
    freeze->is_active = false;
}

static bool try_to_begin(struct freeze *freeze, pid_t pid, pid_t only_tid)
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
        await_gathering(freeze, pid);
        error = freeze->error;
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    if (error)
        let_go(freeze);
    errno = error;
    return !error;
}

/* Whether threads that we stopped, or all that we found, were then lost to an exec. */
static bool was_overtaken(const struct halt *halt)
{
    size_t stopped = 0;
    for (size_t i = 0; i < halt->threads.count; i++)
        stopped += halt->threads.items[i].state == HALT_STOPPED;
    for (size_t i = 0; stopped < halt->threads.count && i < halt->threads.count; i++) {
        const struct halted_thread *thread = &halt->threads.items[i];
        if (halted_thread_is_live(thread))
            return proc_is_dead(thread->tid);
    }
    return stopped == 0 && !halt->only_tid && halt_live_thread(halt->pid);
}

/* An exec also kills a thread and gives its id to another, which looks like a refusal. A refusal that persists is
 * believed unless the memory that the process had before the attempt has gone. */
bool freeze_begin(struct freeze *freeze, pid_t pid, pid_t only_tid)
{
    for (int attempt = 1;; attempt++) {
        bool is_blind = attempt < BLIND_ATTEMPTS;
        AUTO_CLOSE int memory = is_blind ? -1 : proc_open(halt_live_thread(pid), "mem", O_RDONLY);
        bool was_changing = is_blind || (memory < 0 && (errno == ENOENT || errno == ESRCH));
        bool is_held = try_to_begin(freeze, pid, only_tid);
        int error = errno;
        bool is_worth_retrying = is_held ? was_overtaken(&freeze->halt)
                                         : error == EPERM && (was_changing || process_memory_is_stale(memory));
        errno = error;
        if (!is_worth_retrying || attempt == ATTEMPT_LIMIT)
            return is_held;
        freeze_end(freeze);
    }
}

void freeze_end(struct freeze *freeze)
{
    let_go(freeze);
    halt_free(&freeze->halt);
}
