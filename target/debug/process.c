#include "target/debug/process.h"

#include "base/cleanup.h"
#include "target/debug/pages/pages.h"
#include "target/debug/space.h"
#include "target/debug/step_over.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"
#include "target/debug/tracing/experiment.h"

#include <stdlib.h>
#include <unistd.h>

void traced_target_close(struct target *target)
{
    struct tracer *tracer = tracer_of(target);
    while (target->processes)
        process_destroy(target->processes);
    for (size_t i = 0; i < tracer->targets.count; i++)
        if (tracer->targets.items[i] == target)
            tracer->targets.items[i] = tracer->targets.items[--tracer->targets.count];
    experiment_close(target);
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
    experiment_stop(experiment_in(process), TRACE_STOPPED, "the program has ended");
    traced_process_forget_space(process);
    pages_free(process);
    trap_table_release(TAKE(traced_process(process)->traps, NULL));
    watcher_forget(&traced_process(process)->points_note);
    process->point_count = 0;
}

void process_destroy(struct process *process)
{
    while (process->threads)
        thread_destroy(process->threads);
    process_forget_program(process);
    proc_close_kept(process->pid);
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
    free(traced(thread)->trace_steps.items);
    process_remove_thread(thread);
}

struct process *process_create_starting(struct target *target, pid_t pid, bool attached)
{
    struct trap_table *table = trap_table_open(pid, attached);
    struct process *process = table ? process_create(target, pid, table) : NULL;
    if (!process)
        buffer_add_string(&target->failure, "out of memory");
    else
        process->attached = attached;
    return process;
}
