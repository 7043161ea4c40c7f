#include "target/debug/traced.h"

#include "base/clock.h"
#include "target/linux/proc.h"

#include <unistd.h>

void schedule_ready(struct thread *thread)
{
    struct schedule *schedule = schedule_of(thread->process->target);
    if (traced(thread)->ready)
        return;
    traced(thread)->ready = true;
    traced(thread)->next_ready = NULL;
    *(schedule->ready ? &traced(schedule->last_ready)->next_ready : &schedule->ready) = thread;
    schedule->last_ready = thread;
}

void schedule_forget(struct thread *thread)
{
    struct schedule *schedule = schedule_of(thread->process->target);
    if (!traced(thread)->ready)
        return;
    struct thread *before = NULL;
    for (struct thread *other = schedule->ready; other != thread; other = traced(other)->next_ready)
        before = other;
    *(before ? &traced(before)->next_ready : &schedule->ready) = traced(thread)->next_ready;
    if (schedule->last_ready == thread)
        schedule->last_ready = before;
    traced(thread)->ready = false;
}

void thread_set_state(struct thread *thread, enum thread_state state)
{
    traced_process(thread->process)->thread_counts[thread->state]--;
    traced_process(thread->process)->thread_counts[state]++;
    thread->state = state;
    thread->process->target->epoch++;
}

void thread_set_intent(struct thread *thread, enum intent_kind kind)
{
    struct schedule *schedule = schedule_of(thread->process->target);
    schedule->resumed += (size_t)(kind != INTENT_STAY) - (size_t)(thread->intent.kind != INTENT_STAY);
    thread->intent = (struct intent){.kind = kind};
    if (kind != INTENT_STAY)
        schedule_ready(thread);
}

bool process_is_still(const struct process *process)
{
    return traced_process(process)->thread_counts[THREAD_RUNNING] +
               traced_process(process)->thread_counts[THREAD_STOPPING] ==
           0;
}

struct thread *process_stopped_thread(const struct process *process)
{
    struct thread *thread = process->threads;
    while (thread && thread->state != THREAD_STOPPED)
        thread = thread->next;
    return thread;
}

struct process *target_any_process(const struct target *target, pid_t pid)
{
    struct process *process = target->processes;
    while (process && process->pid != pid)
        process = process->next;
    return process;
}

bool process_is_scheduled(const struct process *process)
{
    return process->phase == PROCESS_DEBUGGED || process->phase == PROCESS_SHARING_TRAPS;
}

bool target_is_still(const struct target *target)
{
    for (const struct process *process = target->processes; process; process = process->next)
        if (process_is_scheduled(process) && !process_is_still(process))
            return false;
    return true;
}

struct thread *tracer_find_thread(const struct tracer *tracer, pid_t tid)
{
    struct thread *thread = NULL;
    for (size_t i = 0; i < tracer->targets.count && !thread; i++)
        thread = map_get(&tracer->targets.items[i]->threads, (uint64_t)tid);
    return thread;
}

bool is_our_tracee(pid_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, &status) && status.tracer == getpid() && status.state != 'Z' && status.state != 'X';
}

void tracer_wake_at(struct tracer *tracer, int64_t time)
{
    if (tracer->wake_at == 0 || time < tracer->wake_at)
        tracer->wake_at = time;
}

void step_over_owe(struct thread *thread, struct code_point at)
{
    traced(thread)->step_over = (struct step_over){.stage = STEP_OVER_OWED, .at = at};
}

int64_t thread_deadline(const struct thread *thread)
{
    uint64_t deadline = restart_deadline(&traced(thread)->restart);
    return deadline == 0 ? 0 : (int64_t)(deadline / NS_PER_MS) + 1;
}
