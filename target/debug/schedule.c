#include "target/debug/schedule.h"

#include "target/debug/leave.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/resume.h"
#include "target/debug/start.h"
#include "target/debug/stops.h"

static bool halt(struct target *target)
{
    for (struct process *process = target->processes; process; process = process->next)
        if (process_is_scheduled(process))
            process_halt(process);
    return target_is_still(target);
}

bool target_pause(struct target *target)
{
    schedule_of(target)->paused = true;
    return halt(target);
}

void target_unpause(struct target *target)
{
    schedule_of(target)->paused = false;
}

void target_interrupt(struct target *target)
{
    struct thread *thread = target->policy.non_stop ? target_thread_to_interrupt(target) : NULL;
    if (thread)
        thread_request_stop(thread, STOP_INTERRUPT);
    schedule_of(target)->interrupt_wanted = !target->policy.non_stop && target_next_thread(target, NULL);
}

static bool must_hold(const struct target *target)
{
    const struct schedule *schedule = schedule_of(target);
    return schedule->paused || tracer_failure(tracer_of(target)) ||
           (!target->policy.non_stop && (schedule->interrupt_wanted || target_has_stop(target)));
}

static bool wants_to_move(const struct thread *thread)
{
    return thread->state == THREAD_STOPPED && thread->intent.kind != INTENT_STAY && traced(thread)->pending == 0;
}

/* A thread that steps over a trap in place runs alone, once the others have stopped. True while the others must wait
 * for it. */
static bool serve_in_place(struct target *target)
{
    struct thread *thread = schedule_of(target)->in_place;
    if (!thread)
        return false;
    if (thread->state != THREAD_STOPPED)
        return true;
    if (wants_to_move(thread)) {
        if (!halt(target))
            return true;
        thread_depart(thread);
    }
    if (traced(thread)->step_over.stage == STEP_OVER_IN_PLACE)
        return true;
    schedule_of(target)->in_place = NULL;
    schedule_ready(thread);
    return false;
}

static void advance(struct process *process)
{
    switch (process->phase) {
    case PROCESS_STARTING:
        process_advance_start(process);
        break;
    case PROCESS_SHARING_TRAPS:
        process_advance_sharing(process);
        break;
    case PROCESS_LEAVING:
        process_release(process);
        break;
    default:
        break;
    }
}

static void move_threads(struct target *target)
{
    struct schedule *schedule = schedule_of(target);
    for (struct process *process = target->processes, *next; process; process = next) {
        next = process->next;
        advance(process);
    }
    target_drop_stale_stops(target);
    target->epoch += target->policy.non_stop; /* some threads may have run all along */
    for (size_t stops_seen = SIZE_MAX;;) {
        if (stops_seen != schedule->stops.count && must_hold(target)) {
            halt(target);
            return;
        }
        stops_seen = schedule->stops.count;
        if (serve_in_place(target) || !schedule->ready)
            return;
        struct thread *thread = schedule->ready;
        schedule_forget(thread);
        if (process_is_scheduled(thread->process) && wants_to_move(thread))
            thread_depart(thread);
    }
}

void target_reconcile(struct target *target)
{
    move_threads(target);
    for (struct process *process = target->processes; process; process = process->next)
        pages_advance(process);
}
