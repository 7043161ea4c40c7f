/* The ptrace side of targets, processes and threads. */
#include "base/cleanup.h"
#include "target/debug/internal.h"

#include <stdlib.h>
#include <unistd.h>

struct target *tracer_add_target(struct tracer *tracer)
{
    struct target *target = target_create(&debug_ops, NULL, sizeof(struct schedule));
    if (!target)
        return NULL;
    schedule_of(target)->tracer = tracer;
    if (ARRAY_ADD(&tracer->targets, target))
        return target;
    target_destroy(target);
    return NULL;
}

void traced_target_close(struct target *target)
{
    struct tracer *tracer = tracer_of(target);
    while (target->processes)
        process_destroy(target->processes);
    for (size_t i = 0; i < tracer->targets.count; i++)
        if (tracer->targets.items[i] == target)
            tracer->targets.items[i] = tracer->targets.items[--tracer->targets.count];
    free(schedule_of(target)->stops.items);
}

struct process *process_create(struct target *target, pid_t pid, struct trap_table *table)
{
    struct process *process = target_add_process(target, pid, sizeof(struct traced_process));
    if (!process) {
        trap_table_release(table);
        return NULL;
    }
    process->phase = PROCESS_STARTING;
    process->attached = false;
    *traced_process(process) = (struct traced_process){.traps = table, .start_report = -1};
    return process;
}

void process_forget_program(struct process *process)
{
    traced_process_forget_space(process);
    trap_table_release(TAKE(traced_process(process)->traps, NULL));
    process->point_count = 0;
}

void process_destroy(struct process *process)
{
    while (process->threads)
        thread_destroy(process->threads);
    process_forget_program(process);
    if (traced_process(process)->start_report >= 0)
        close(traced_process(process)->start_report);
    target_remove_process(process);
}

struct thread *thread_create(struct process *process, pid_t tid, enum thread_state state)
{
    struct regcache registers = {.tid = tid, .cpu = &process->cpu};
    struct thread *thread =
        regcache_reserve(&registers) ? process_add_thread(process, (uint64_t)tid, sizeof(struct traced_thread)) : NULL;
    if (!thread) {
        regcache_free(&registers);
        return NULL;
    }
    traced(thread)->registers = registers;
    thread->state = state;
    traced_process(process)->thread_counts[state]++;
    return thread;
}

void thread_destroy(struct thread *thread)
{
    step_over_cancel(thread);
    step_end(thread);
    thread_drop_stops(thread);
    thread_set_intent(thread, INTENT_STAY);
    schedule_forget(thread);
    traced_process(thread->process)->thread_counts[thread->state]--;
    regcache_free(registers_of(thread));
    free(traced(thread)->step_traps.items);
    free(traced(thread)->signals.items);
    process_remove_thread(thread);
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

/* If the interrupt fails, the thread is dying, which is reported too. */
void thread_halt(struct thread *thread)
{
    if (thread->state != THREAD_RUNNING)
        return;
    ptrace_interrupt(lwp(thread));
    thread_set_state(thread, THREAD_STOPPING);
}

void process_halt(struct process *process)
{
    for (struct thread *thread = process->threads; traced_process(process)->thread_counts[THREAD_RUNNING] > 0;
         thread = thread->next)
        thread_halt(thread);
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
