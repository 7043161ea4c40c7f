/* Which threads may run. Only threads that something happened to are looked at, so idle ones cost nothing. */
#include "target/debug/internal.h"

void schedule_ready(struct thread *thread)
{
    struct schedule *schedule = thread->process->target->schedule;
    if (thread->motion->ready)
        return;
    thread->motion->ready = true;
    thread->motion->next_ready = NULL;
    *(schedule->ready ? &schedule->last_ready->motion->next_ready : &schedule->ready) = thread;
    schedule->last_ready = thread;
}

void schedule_forget(struct thread *thread)
{
    struct schedule *schedule = thread->process->target->schedule;
    if (!thread->motion->ready)
        return;
    struct thread *before = NULL;
    for (struct thread *other = schedule->ready; other != thread; other = other->motion->next_ready)
        before = other;
    *(before ? &before->motion->next_ready : &schedule->ready) = thread->motion->next_ready;
    if (schedule->last_ready == thread)
        schedule->last_ready = before;
    thread->motion->ready = false;
}

/* The processes that run code with our traps in it. */
static bool is_scheduled(const struct process *process)
{
    return process->phase == PROCESS_DEBUGGED || process->phase == PROCESS_STOWAWAY;
}

bool target_is_still(const struct target *target)
{
    for (const struct process *process = target->processes; process; process = process->next)
        if (is_scheduled(process) && !process_is_still(process))
            return false;
    return true;
}

static bool halt(struct target *target)
{
    for (struct process *process = target->processes; process; process = process->next)
        if (is_scheduled(process))
            process_halt(process);
    return target_is_still(target);
}

bool target_pause(struct target *target)
{
    target->schedule->paused = true;
    return halt(target);
}

void target_unpause(struct target *target)
{
    target->schedule->paused = false;
}

void target_interrupt(struct target *target)
{
    struct thread *thread = target->policy.non_stop ? target_thread_to_interrupt(target) : NULL;
    if (thread)
        thread_request_stop(thread, STOP_INTERRUPT);
    target->schedule->interrupt_wanted = !target->policy.non_stop && target_next_thread(target, NULL);
}

static bool must_hold(const struct target *target)
{
    const struct schedule *schedule = target->schedule;
    return schedule->paused || target->tracer->out_of_memory ||
           (!target->policy.non_stop && (schedule->interrupt_wanted || target_has_stop(target)));
}

static bool wants_to_move(const struct thread *thread)
{
    return thread->state == THREAD_STOPPED && thread->intent.kind != INTENT_STAY && thread->motion->pending == 0;
}

/* The passer runs alone, once the others have stopped. True while the others must wait for it. */
static bool serve_passer(struct target *target)
{
    struct thread *passer = target->schedule->passer;
    if (!passer)
        return false;
    if (passer->state != THREAD_STOPPED)
        return true;
    if (wants_to_move(passer)) {
        if (!halt(target))
            return true;
        thread_depart(passer);
    }
    if (passer->motion->passage.stage == PASSAGE_IN_PLACE)
        return true;
    target->schedule->passer = NULL;
    schedule_ready(passer);
    return false;
}

static void advance(struct process *process)
{
    switch (process->phase) {
    case PROCESS_STARTING:
        process_advance_start(process);
        break;
    case PROCESS_STOWAWAY:
        process_advance_stowaway(process);
        break;
    case PROCESS_LEAVING:
        process_release(process);
        break;
    default:
        break;
    }
}

void target_reconcile(struct target *target)
{
    struct schedule *schedule = target->schedule;
    for (struct process *process = target->processes, *next; process; process = next) {
        next = process->next;
        advance(process);
    }
    target_drop_stale_stops(target);
    for (size_t stops_seen = SIZE_MAX;;) {
        if (stops_seen != schedule->stops.count && must_hold(target)) {
            halt(target);
            return;
        }
        stops_seen = schedule->stops.count;
        if (serve_passer(target) || !schedule->ready)
            return;
        struct thread *thread = schedule->ready;
        schedule_forget(thread);
        if (is_scheduled(thread->process) && wants_to_move(thread))
            thread_depart(thread);
    }
}
