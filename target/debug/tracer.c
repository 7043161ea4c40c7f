/* waitpid(-1) visits every tracee, so among many threads we wait by id, and sweep only now and then. */
#include "target/debug/tracer.h"
#include "base/clock.h"
#include "target/debug/events.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/process.h"
#include "target/debug/traced.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum {
    FEW_THREADS = 32,
    SWEEP_INTERVAL_LIMIT_MS = 32,
    STRANGER_INTERVAL_MS = 2,
};

static size_t count_threads(const struct tracer *tracer)
{
    size_t count = 0;
    for (size_t i = 0; i < tracer->targets.count; i++)
        count += tracer->targets.items[i]->threads.count;
    return count;
}

/* False if that must be done again. */
static bool let_exit(struct tracer *tracer, pid_t tid)
{
    if (ptrace_resume(tid, TRACEE_CONTINUE, 0) || errno == ESRCH)
        return true;
    tracer_wake_at(tracer, clock_ms() + STRANGER_INTERVAL_MS);
    return false;
}

/* A child can stop before its parent reports it. */
static void handle_stranger(struct tracer *tracer, struct ptrace_event event)
{
    free(map_remove(&tracer->early, (uint64_t)event.tid));
    if (event.kind == TRACEE_KILLED)
        pages_take_stranger(tracer, event.tid);
    if (event.kind == TRACEE_EXITED || event.kind == TRACEE_KILLED ||
        (event.kind == TRACEE_EXITING && let_exit(tracer, event.tid)))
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
    if (!thread)
        handle_stranger(tracer, event);
    else if (!pages_take_event(thread, event))
        thread_handle_event(thread, event);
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

static void visit_running(struct thread *thread)
{
    int64_t deadline = thread_deadline(thread);
    thread_carry_out(thread);
    if (deadline > clock_ms())
        tracer_wake_at(tracer_of(thread->process->target), deadline);
    else if (deadline != 0)
        thread_halt(thread);
}

static void visit(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (own->stall.has_event)
        thread_handle_event(thread, own->stall.event);
    else if (thread->state != THREAD_STOPPED)
        visit_running(thread);
    else if (thread->intent.kind == INTENT_STAY)
        own->stall.since = 0;
    else if (own->stall.since != 0)
        schedule_ready(thread);
}

/* A stop that is read late can add threads and processes. It removes no process, and no thread but by an exec, which
 * leaves only its own. */
static void visit_threads(struct tracer *tracer)
{
    tracer->wake_at = 0;
    for (size_t i = 0; i < tracer->targets.count; i++)
        for (struct process *process = tracer->targets.items[i]->processes; process; process = process->next)
            for (struct thread *thread = process->threads; thread; thread = thread->next)
                visit(thread);
    size_t position = 0;
    for (const struct ptrace_event *event; (event = map_next(&tracer->early, &position));)
        if (event->kind == TRACEE_EXITING)
            let_exit(tracer, event->tid);
}

static int64_t sweep_due_at(const struct tracer *tracer)
{
    return tracer->swept_at +
           (count_threads(tracer) > FEW_THREADS && !stopping_process(tracer) ? tracer->sweep_interval : 0);
}

/* Each sweep that finds nothing doubles the wait for the next, and one that finds something ends the waiting. */
static void sweep(struct tracer *tracer, int64_t now)
{
    struct process *stopping = stopping_process(tracer);
    tracer->sweep_owed = false;
    tracer->swept_at = now;
    tracer->sweep_interval = stopping ? 0 : MIN(2 * tracer->sweep_interval + 1, SWEEP_INTERVAL_LIMIT_MS);
    if (stopping && count_threads(tracer) > FEW_THREADS)
        poll_stopping(stopping);
    while (collect(tracer, -1))
        tracer->sweep_interval = 0;
}

void tracer_advance(struct tracer *tracer)
{
    int64_t now = clock_ms();
    if (tracer->sweep_owed && now >= sweep_due_at(tracer))
        sweep(tracer, now);
    if (tracer->wake_at != 0 && now >= tracer->wake_at)
        visit_threads(tracer);
}

int tracer_timeout(const struct tracer *tracer)
{
    int64_t due =
        MIN(tracer->wake_at ? tracer->wake_at : INT64_MAX, tracer->sweep_owed ? sweep_due_at(tracer) : INT64_MAX);
    if (due == INT64_MAX)
        return -1;
    int64_t left = due - clock_ms();
    return (int)MIN(MAX(left, 0), INT_MAX);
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
    buffer_free(&tracer->failure);
}
