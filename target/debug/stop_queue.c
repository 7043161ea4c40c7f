#include "target/debug/stop_queue.h"

#include <string.h>

struct thread *target_thread_of_stop(const struct target *target, const struct stop *stop)
{
    return stop_has_thread(stop) ? map_get(&target->threads, stop->tid) : NULL;
}

void target_queue_stop(struct target *target, struct stop stop)
{
    if (!target->has_client || !ARRAY_ADD(&schedule_of(target)->stops, stop)) {
        tracer_of(target)->out_of_memory |= target->has_client;
        return;
    }
    struct thread *thread = target_thread_of_stop(target, &stop);
    if (thread)
        traced(thread)->pending++;
}

void thread_queue_stop(struct thread *thread, enum stop_kind kind, int value, uint64_t address)
{
    target_queue_stop(thread->process->target,
                      (struct stop){kind, thread->process->shown_pid, thread->tid, value, address});
}

struct stop target_dequeue_stop(struct target *target, size_t index)
{
    struct schedule *schedule = schedule_of(target);
    struct stop stop = schedule->stops.items[index];
    schedule->stops.count--;
    memmove(&schedule->stops.items[index], &schedule->stops.items[index + 1],
            (schedule->stops.count - index) * sizeof stop);
    struct thread *thread = target_thread_of_stop(target, &stop);
    if (thread) {
        traced(thread)->pending--;
        schedule_ready(thread);
    }
    return stop;
}

/* A child that the client will now never hear of is let go by `target_reconcile`, or shown if it is a thread. */
static void disown(struct target *target, const struct stop *stop)
{
    struct thread *child = tracer_find_thread(tracer_of(target), stop->value);
    if (!child || child->state == THREAD_EXITING)
        return;
    child->hidden = false;
    if (child->process->phase == PROCESS_UNANNOUNCED)
        child->process->phase = PROCESS_SHARING_TRAPS;
    thread_set_intent(child, INTENT_CONTINUE);
}

void thread_drop_stops(struct thread *thread)
{
    struct target *target = thread->process->target;
    for (size_t i = schedule_of(target)->stops.count; traced(thread)->pending > 0 && i-- > 0;) {
        if (target_thread_of_stop(target, &schedule_of(target)->stops.items[i]) != thread)
            continue;
        struct stop stop = target_dequeue_stop(target, i);
        if (stop_names_child(&stop))
            disown(target, &stop);
    }
}
