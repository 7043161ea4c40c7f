/* waitpid(-1) visits every tracee, so among many threads we wait by id, and sweep only now and then. */
#include "target/debug/internal.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <stdlib.h>

enum {
    FEW_THREADS = 32,
    SWEEP_INTERVAL_LIMIT_MS = 32,
    AWAIT_SLICE_NS = 10 * 1000 * 1000,
};

struct thread *tracer_find_thread(const struct tracer *tracer, pid_t tid)
{
    struct thread *thread = NULL;
    for (size_t i = 0; i < tracer->targets.count && !thread; i++)
        thread = map_get(&tracer->targets.items[i]->threads, (uint64_t)tid);
    return thread;
}

static size_t count_threads(const struct tracer *tracer)
{
    size_t count = 0;
    for (size_t i = 0; i < tracer->targets.count; i++)
        count += tracer->targets.items[i]->threads.count;
    return count;
}

/* A child can stop before its parent reports it. */
static void handle_stranger(struct tracer *tracer, struct ptrace_event event)
{
    free(map_remove(&tracer->early, (uint64_t)event.tid));
    if (event.kind == TRACEE_EXITING)
        ptrace_resume(event.tid, TRACEE_CONTINUE, 0);
    if (event.kind == TRACEE_EXITING || event.kind == TRACEE_EXITED || event.kind == TRACEE_KILLED)
        return;
    struct ptrace_event *kept = malloc(sizeof *kept);
    if (kept && map_put(&tracer->early, (uint64_t)event.tid, kept)) {
        *kept = event;
    } else {
        free(kept);
        tracer->out_of_memory = true;
    }
}

/* An exec is reported under the leader's id even if the leader had exited before we attached. */
static struct thread *revive_leader(struct tracer *tracer, pid_t pid)
{
    for (size_t i = 0; i < tracer->targets.count; i++) {
        struct process *process = target_any_process(tracer->targets.items[i], pid);
        if (process)
            return thread_create(process, pid, THREAD_RUNNING);
    }
    return NULL;
}

static bool collect(struct tracer *tracer, pid_t tid)
{
    struct ptrace_event event;
    if (!ptrace_wait(tid, false, &event))
        return false;
    struct thread *thread = tracer_find_thread(tracer, event.tid);
    if (!thread && event.kind == TRACEE_EXEC)
        thread = revive_leader(tracer, event.tid);
    if (thread)
        thread_handle_event(thread, event);
    else
        handle_stranger(tracer, event);
    return true;
}

/* The ids are copied, because an event can change the list of threads, or end the process. */
static void poll_stopping(struct process *process)
{
    struct tracer *tracer = tracer_of(process->target);
    pid_array stopping = {0};
    for (const struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == THREAD_STOPPING)
            (void)!ARRAY_ADD(&stopping, lwp(thread));
    for (size_t i = 0; i < stopping.count; i++)
        collect(tracer, stopping.items[i]);
    free(stopping.items);
}

static struct process *stopping_process(const struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->targets.count; i++)
        for (struct process *process = tracer->targets.items[i]->processes; process; process = process->next)
            if (traced_process(process)->thread_counts[THREAD_STOPPING] > 0)
                return process;
    return NULL;
}

void tracer_notice(struct tracer *tracer, pid_t tid)
{
    if (tid > 0)
        collect(tracer, tid);
    tracer->sweep_owed = true;
}

/* Each sweep that finds nothing doubles the wait for the next, and one that finds something ends the waiting. */
int tracer_sweep(struct tracer *tracer, int64_t now)
{
    if (!tracer->sweep_owed)
        return -1;
    struct process *stopping = stopping_process(tracer);
    bool is_crowded = count_threads(tracer) > FEW_THREADS;
    if (is_crowded && !stopping && now < tracer->swept_at + tracer->sweep_interval)
        return (int)(tracer->swept_at + tracer->sweep_interval - now);
    tracer->sweep_owed = false;
    tracer->swept_at = now;
    tracer->sweep_interval = stopping ? 0 : MIN(2 * tracer->sweep_interval + 1, SWEEP_INTERVAL_LIMIT_MS);
    if (is_crowded && stopping)
        poll_stopping(stopping);
    while (collect(tracer, -1))
        tracer->sweep_interval = 0;
    return -1;
}

bool tracer_take_early(struct tracer *tracer, pid_t tid, struct ptrace_event *event)
{
    struct ptrace_event *kept = map_remove(&tracer->early, (uint64_t)tid);
    if (!kept)
        return false;
    *event = *kept;
    free(kept);
    return true;
}

/* A blocking wait would never end for a leader that is killed while it has other threads. The thread's own death is
 * left for the loop to collect. */
bool tracer_await(struct tracer *tracer, pid_t tid, struct ptrace_event *event)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    tracer->sweep_owed = true;
    tracer->sweep_interval = 0;
    while (!ptrace_wait_for_stop(tid, event)) {
        if (errno != 0)
            return false;
        if (sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = AWAIT_SLICE_NS}) < 0 && proc_is_dead(tid))
            return false;
    }
    return true;
}

void tracer_free(struct tracer *tracer)
{
    while (tracer->targets.count > 0)
        target_destroy(tracer->targets.items[0]);
    free(tracer->targets.items);
    size_t position = 0;
    for (void *event; (event = map_next(&tracer->early, &position));)
        free(event);
    map_free(&tracer->early);
}
