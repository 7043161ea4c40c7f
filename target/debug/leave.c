#include "target/debug/leave.h"

#include "target/debug/breakpoints.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/patching/patching.h"
#include "target/debug/process.h"
#include "target/debug/resume.h"
#include "target/debug/scratch.h"
#include "target/debug/signals.h"
#include "target/debug/step_over.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"
#include "target/debug/tracing/experiment.h"

/* Whether a process that is the client's, or is about to be, runs in the same memory, as between vfork and exec. */
static bool shares_with_client(const struct process *process)
{
    for (const struct process *other = process->target->processes; other && traps_of(process)->users > 1;
         other = other->next)
        if (other != process && traps_of(other) == traps_of(process) &&
            (other->phase == PROCESS_DEBUGGED || other->phase == PROCESS_UNANNOUNCED ||
             (other->phase == PROCESS_STARTING && other->attached)))
            return true;
    return false;
}

static bool is_memory_still(const struct process *process)
{
    for (const struct process *other = process->target->processes; other; other = other->next)
        if (traps_of(other) == traps_of(process) && !process_is_still(other))
            return false;
    return true;
}

/* A thread that is in the middle of a cut transfer stays ours until it has its whole count, if we can wait. */
static void thread_detach(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    thread_unblock_signals(thread);
    signal_release_all(thread);
    signal_take_due(thread);
    if (restart_is_unfinished(&own->restart) && !tracer_of(thread->process->target)->is_hurried &&
        own->at != TRACEE_GROUP_STOP) {
        thread_go(thread, TRACEE_CONTINUE);
        if (!restart_is_unfinished(&own->restart))
            thread_halt(thread);
        return;
    }
    restart_before_resume(&own->restart, &own->registers, own->orders.signal.si_signo, false);
    own->orders.detach = true;
    thread_leave(thread, TRACEE_CONTINUE, THREAD_STOPPING);
}

static void begin_leaving(struct process *process)
{
    process->phase = PROCESS_LEAVING;
    experiment_stop(experiment_in(process), TRACE_DISCONNECTED, NULL);
    /* A child that shares its traps may now go too, on the next turn. */
    tracer_of(process->target)->sweep_owed |= traps_of(process)->users > 1;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        step_over_cancel(thread);
        step_end(thread);
        thread_set_intent(thread, INTENT_STAY);
    }
    pages_withdraw(process);
    if (shares_with_client(process))
        return;
    trap_table_remove_breakpoints(traps_of(process));
    if (!is_memory_still(process) || tracer_of(process->target)->has_crashed)
        return;
    trap_actions_restore(process);
    scratch_unmap(process);
    if (HAS_PATCHES)
        patches_unmap(process);
}

/* A thread that is waiting for the child of its vfork, is stalled or has a transfer to finish is left for a later turn.
 */
void process_release(struct process *process)
{
    if (process->phase != PROCESS_LEAVING)
        begin_leaving(process);
    for (struct thread *thread = process->threads, *next; thread; thread = next) {
        next = thread->next;
        if (tracer_of(process->target)->is_hurried || !restart_is_unfinished(&traced(thread)->restart))
            thread_halt(thread);
        if (thread->state == THREAD_STOPPED)
            thread_detach(thread);
        if (thread->state == THREAD_EXITING && !traced(thread)->orders.leave)
            thread_destroy(thread);
    }
    if (!process->threads)
        process_destroy(process);
}

void process_advance_sharing(struct process *process)
{
    if (shares_with_client(process))
        return;
    process_halt(process);
    if (process_is_still(process))
        process_release(process);
}

static void forget_catches(struct process *process)
{
    process->catch_system_calls = false;
    process_clear_points(process);
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        thread->report_clone = thread->report_exit = false;
        thread_drop_stops(thread);
        signal_pass_pending(thread, 0);
    }
}

void process_run_on(struct process *process)
{
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        signal_release_all(thread);
        thread->stop.kind = STOP_NONE;
        thread_set_intent(thread, INTENT_CONTINUE);
    }
}

/* Stops of threads that have exited may still be queued. */
static void drop_stops_of(struct target *target, pid_t pid)
{
    struct schedule *schedule = schedule_of(target);
    size_t kept = 0;
    for (size_t i = 0; i < schedule->stops.count; i++)
        if (schedule->stops.items[i].pid != pid)
            schedule->stops.items[kept++] = schedule->stops.items[i];
    schedule->stops.count = kept;
}

bool target_forget_ended(struct target *target, pid_t pid)
{
    const struct schedule *schedule = schedule_of(target);
    for (size_t i = 0; i < schedule->stops.count; i++) {
        const struct stop *stop = &schedule->stops.items[i];
        if ((stop->kind == STOP_EXITED || stop->kind == STOP_KILLED) && (pid == 0 || stop->pid == pid)) {
            drop_stops_of(target, stop->pid);
            return true;
        }
    }
    return false;
}

static bool is_clone_child_of(const struct process *other, const struct process *process)
{
    return process_is_clone_child(other) && (other == process || other->shown_pid == process->pid);
}

void process_dismiss_clone_children(struct process *process)
{
    for (struct process *clone = process->target->processes; clone; clone = clone->next) {
        if (!is_clone_child_of(clone, process))
            continue;
        clone->shown_pid = clone->pid;
        forget_catches(clone);
        clone->phase = PROCESS_SHARING_TRAPS;
        process_run_on(clone);
    }
}

/* Ends a run of tracepoints, unless the client has asked that it go on without it. */
static bool goes_on_tracing(struct process *process)
{
    struct experiment *experiment = experiment_in(process);
    if (experiment && experiment->survives_client)
        return true;
    experiment_stop(experiment, TRACE_DISCONNECTED, NULL);
    return false;
}

void process_detach(struct process *process)
{
    process_dismiss_clone_children(process);
    forget_catches(process);
    drop_stops_of(process->target, process->pid);
    if (goes_on_tracing(process)) {
        trap_table_remove_breakpoints(traps_of(process));
        process_run_on(process);
        return;
    }
    if (!shares_with_client(process) || traps_of(process)->inserted_count == 0) {
        process_release(process);
        return;
    }
    process->phase = PROCESS_SHARING_TRAPS;
    process_run_on(process);
}

static void kill_alone(struct process *process)
{
    pages_clear(process);
    kill(process->pid, SIGKILL);
    process->phase = PROCESS_DYING;
    process->shown_pid = process->pid;
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        step_over_cancel(thread);
        thread_drop_stops(thread);
        thread_set_intent(thread, INTENT_STAY);
    }
}

void process_kill(struct process *process)
{
    for (struct process *other = process->target->processes; other; other = other->next)
        if (other == process || is_clone_child_of(other, process))
            kill_alone(other);
    drop_stops_of(process->target, process->pid);
}

static void abandon(struct process *process)
{
    bool runs = goes_on_tracing(process) || process->attached;
    process_dismiss_clone_children(process);
    trap_table_remove_breakpoints(traps_of(process));
    forget_catches(process);
    for (struct thread *thread = process->threads; thread; thread = thread->next) {
        runs |= thread->intent.kind != INTENT_STAY;
        step_end(thread);
        if (thread->stop.kind > STOP_JOB_CONTROL)
            thread->stop.kind = STOP_STARTED;
    }
    if (!runs)
        return;
    /* With the client gone, job control has the last word again. */
    if (traced_process(process)->job == JOB_OVERRIDDEN) {
        traced_process(process)->job = JOB_STOPPED;
        process_halt(process);
    }
    process_run_on(process);
}

void target_abandon(struct target *target)
{
    struct schedule *schedule = schedule_of(target);
    target->has_client = false;
    if (experiment_of(target))
        experiment_of(target)->selected = -1;
    for (struct process *process = target->processes; process; process = process->next)
        if (process->phase == PROCESS_DEBUGGED)
            abandon(process);
    target->policy = (struct target_policy){0};
    schedule->stops.count = 0;
    schedule->paused = schedule->interrupt_wanted = schedule->lost_resumed = false;
}
