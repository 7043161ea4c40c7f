#include "target/debug/stops.h"

#include "target/debug/pages/pages.h"
#include "target/debug/park.h"
#include "target/debug/signals.h"
#include "target/debug/stop_queue.h"

enum {
    URGENCY_HIGHEST = 3,
};

/* In all-stop mode the stop of a thread that the client has not resumed must wait until it does. */
static bool is_reportable(const struct target *target, const struct stop *stop)
{
    const struct thread *thread = target_thread_of_stop(target, stop);
    return !thread || thread->intent.kind != INTENT_STAY || target->policy.non_stop;
}

static bool is_at(struct thread *thread, uint64_t address)
{
    struct code_point at;
    return regcache_location(registers_of(thread), &at) && at.address == address;
}

static bool has_point(const struct process *process, enum point_kind kind, uint64_t address)
{
    for (const struct hardware_point *point = process->points; point < process->points + process->point_count; point++)
        if (point->kind == kind && address - point->address < MAX(point->length, 1))
            return true;
    return pages_have_point(process, kind, address);
}

/* While a stop waited, the client may have removed its cause, moved the thread, or changed its mind. */
static bool is_stale(struct thread *thread, const struct stop *stop)
{
    const struct process *process = thread->process;
    const struct trap *trap = trap_table_find(traps_of(process), stop->address);
    switch (stop->kind) {
    case STOP_BREAKPOINT:
        return !trap || !trap->for_client || !is_at(thread, stop->address);
    case STOP_HARDWARE_BREAKPOINT:
        return !has_point(process, POINT_EXECUTE, stop->address) || !is_at(thread, stop->address);
    case STOP_WATCHPOINT:
        return !has_point(process, (enum point_kind)stop->value, stop->address);
    case STOP_STEP:
        return thread->intent.kind == INTENT_CONTINUE || !is_at(thread, stop->address);
    case STOP_SIGNAL:
        return process->target->policy.pass_signal[stop->value] && thread->intent.kind == INTENT_CONTINUE;
    case STOP_SYSTEM_CALL_ENTRY:
    case STOP_SYSTEM_CALL_RETURN:
        return !process->catch_system_calls;
    case STOP_THREAD_CREATED:
        return !process->target->policy.report_threads;
    default:
        return false;
    }
}

void target_drop_stale_stops(struct target *target)
{
    struct schedule *schedule = schedule_of(target);
    for (size_t i = schedule->stops.count; i-- > 0;) {
        struct thread *thread = target_thread_of_stop(target, &schedule->stops.items[i]);
        if (!thread || thread->intent.kind == INTENT_STAY || !is_stale(thread, &schedule->stops.items[i]))
            continue;
        struct stop stop = target_dequeue_stop(target, i);
        if (stop.kind == STOP_SIGNAL)
            signal_pass_pending(thread, stop.value);
    }
}

/* A finished step goes first, since the client has lifted a breakpoint for it. Then comes a watchpoint, whose change
 * the client would miss if another stop made it read the value again. */
static unsigned urgency(const struct target *target, const struct stop *stop)
{
    const struct thread *thread = target_thread_of_stop(target, stop);
    if (!is_reportable(target, stop))
        return 0;
    if (target->policy.non_stop || (thread && thread->intent.kind == INTENT_STEP))
        return URGENCY_HIGHEST;
    return stop->kind == STOP_WATCHPOINT ? URGENCY_HIGHEST - 1 : 1;
}

/* The oldest of the most urgent. */
static bool choose(const struct target *target, size_t *chosen)
{
    unsigned best = 0;
    for (size_t i = 0; i < schedule_of(target)->stops.count && best < URGENCY_HIGHEST; i++) {
        unsigned level = urgency(target, &schedule_of(target)->stops.items[i]);
        if (level > best) {
            best = level;
            *chosen = i;
        }
    }
    return best > 0;
}

bool target_has_stop(const struct target *target)
{
    size_t index;
    return choose(target, &index);
}

/* A process whose threads are all going is about to report its exit or exec. */
bool target_expects_stop(const struct target *target)
{
    for (const struct process *process = target->processes; process; process = process->next)
        if (process->phase == PROCESS_DEBUGGED &&
            (traced_process(process)->ending || !process_next_thread(process, NULL)))
            return true;
    return schedule_of(target)->resumed > 0 || target_has_stop(target);
}

static void make_known(struct target *target, const struct stop *stop)
{
    struct thread *thread = target_thread_of_stop(target, stop);
    if (!thread)
        return;
    thread->stop = *stop;
    thread_set_intent(thread, INTENT_STAY);
    if (stop->kind == STOP_SIGNAL)
        signal_mark_reported(thread, stop->value);
    struct thread *child = stop_names_child(stop) ? tracer_find_thread(tracer_of(target), stop->value) : NULL;
    if (child && child->state != THREAD_EXITING) {
        child->hidden = false;
        child->process->phase = PROCESS_DEBUGGED;
    }
}

static void report_the_rest(struct target *target)
{
    struct schedule *schedule = schedule_of(target);
    for (size_t i = 0; i < schedule->stops.count;) {
        const struct stop *stop = &schedule->stops.items[i];
        if (stop->kind >= STOP_SIGNAL && stop->kind <= STOP_WATCHPOINT && is_reportable(target, stop)) {
            struct stop taken = target_dequeue_stop(target, i);
            make_known(target, &taken);
        } else {
            i++;
        }
    }
}

void target_stay(struct target *target)
{
    for (struct process *process = target->processes; process; process = process->next)
        for (struct thread *thread = process->threads; thread && process->phase == PROCESS_DEBUGGED;
             thread = thread->next)
            thread_set_intent(thread, INTENT_STAY);
}

static bool can_show_interrupt(const struct thread *thread)
{
    bool is_stopped = thread->state == THREAD_STOPPED || thread->process->target->policy.non_stop;
    return is_stopped && thread->intent.kind != INTENT_STAY && traced(thread)->pending == 0;
}

/* It has nothing else to say, so that no other stop is mistaken for the interrupt. gdb expects it to be in the process
 * that was started last. */
struct thread *target_thread_to_interrupt(const struct target *target)
{
    struct thread *first = NULL;
    for (struct thread *thread = NULL; (thread = target_next_thread(target, thread));) {
        if (!can_show_interrupt(thread))
            continue;
        if (thread->process->pid == schedule_of(target)->last_started)
            return thread;
        first = first ? first : thread;
    }
    return first;
}

static bool take_interrupt(struct target *target, struct stop *stop)
{
    struct thread *thread = target_thread_to_interrupt(target);
    if (!thread && !target_has_stop(target))
        thread = target_next_thread(target, NULL);
    if (!thread)
        return false;
    *stop = (struct stop){.kind = STOP_INTERRUPT, .pid = thread->process->shown_pid, .tid = thread->tid};
    schedule_of(target)->interrupt_wanted = false;
    return true;
}

static bool take_next(struct target *target, struct stop *stop)
{
    size_t index = 0;
    if (schedule_of(target)->interrupt_wanted && take_interrupt(target, stop))
        return true;
    if (choose(target, &index))
        *stop = target_dequeue_stop(target, index);
    else if (schedule_of(target)->lost_resumed && target->policy.report_none_resumed && !target_expects_stop(target))
        *stop = (struct stop){.kind = STOP_NONE_RESUMED};
    else
        return false;
    /* A client that sees a stop for every thread takes that as the answer to its interrupt. */
    if (target->policy.report_together || stop->kind >= STOP_EXITED)
        schedule_of(target)->interrupt_wanted = false;
    if (stop->kind >= STOP_EXITED || !target->policy.non_stop)
        schedule_of(target)->lost_resumed = false;
    return true;
}

bool target_take_stop(struct target *target, struct stop *stop)
{
    target_drop_stale_stops(target);
    if ((!target->policy.non_stop && !target_is_still(target)) || !take_next(target, stop))
        return false;
    make_known(target, stop);
    if (target->policy.report_together && !target->policy.non_stop)
        report_the_rest(target);
    if (!target->policy.non_stop)
        target_stay(target);
    target_park(target, target_thread_of_stop(target, stop));
    return true;
}

void target_repeat_stops(struct target *target)
{
    for (struct thread *thread = NULL; (thread = target_next_thread(target, thread));)
        if (thread->intent.kind == INTENT_STAY && traced(thread)->pending == 0)
            target_queue_stop(target, thread->stop);
}

void target_resume_bystanders(struct target *target)
{
    for (struct thread *thread = NULL; (thread = target_next_thread(target, thread));) {
        struct process *process = thread->process;
        if (thread->stop.kind == STOP_NONE && thread->intent.kind == INTENT_STAY &&
            traced_process(process)->job != JOB_STOPPED && process->attached &&
            process_next_thread(process, NULL)->stop.kind == STOP_ATTACHED)
            thread_set_intent(thread, INTENT_CONTINUE);
    }
}
