/* Creating, finding and destroying targets, processes and threads. */
#include "target/debug/internal.h"

#include <stdlib.h>
#include <unistd.h>

struct target *target_new(struct tracer *tracer)
{
    struct {
        struct target target;
        struct schedule schedule;
    } *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->target = (struct target){.tracer = tracer,
                                    .next = tracer->targets,
                                    .terminal = -1,
                                    .print_fd = STDOUT_FILENO,
                                    .schedule = &block->schedule};
    tracer->targets = &block->target;
    return &block->target;
}

void target_free(struct target *target)
{
    while (target->processes)
        process_destroy(target->processes);
    struct target **link = &target->tracer->targets;
    while (*link != target)
        link = &(*link)->next;
    *link = target->next;
    if (target->terminal >= 0)
        close(target->terminal);
    buffer_free(&target->failure);
    free(target->schedule->stops.items);
    free(target);
}

struct process *process_create(struct target *target, pid_t pid, struct address_space *space)
{
    struct process *process = malloc(sizeof *process);
    if (!process) {
        space_release(space);
        return NULL;
    }
    *process = (struct process){.pid = pid, .shown_pid = pid, .target = target, .space = space, .start_report = -1};
    struct process **link = &target->processes;
    while (*link)
        link = &(*link)->next;
    *link = process;
    return process;
}

void process_forget_program(struct process *process)
{
    if (process->annex)
        process->release_annex(process->annex);
    process->annex = NULL;
    space_release(process->space);
    process->space = NULL;
    process->point_count = 0;
}

void process_destroy(struct process *process)
{
    while (process->threads)
        thread_destroy(process->threads);
    struct process **link = &process->target->processes;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    process_forget_program(process);
    if (process->start_report >= 0)
        close(process->start_report);
    free(process->caught_calls.items);
    free(process);
}

struct thread *thread_create(struct process *process, pid_t tid, enum thread_state state)
{
    struct {
        struct thread thread;
        struct motion motion;
    } *block = calloc(1, sizeof *block);
    struct regcache registers = {.tid = tid, .cpu = &process->cpu};
    if (!block || !regcache_reserve(&registers) ||
        !map_put(&process->target->tracer->threads, (uint64_t)tid, &block->thread)) {
        regcache_free(&registers);
        free(block);
        return NULL;
    }
    struct thread *thread = &block->thread;
    *thread = (struct thread){.tid = tid,
                              .process = process,
                              .previous = process->last_thread,
                              .state = state,
                              .stop = {.pid = process->shown_pid, .tid = tid},
                              .registers = registers,
                              .motion = &block->motion};
    *(process->last_thread ? &process->last_thread->next : &process->threads) = thread;
    process->last_thread = thread;
    process->thread_counts[state]++;
    return thread;
}

void thread_destroy(struct thread *thread)
{
    struct process *process = thread->process;
    passage_cancel(thread);
    step_end(thread);
    thread_drop_stops(thread);
    thread_set_intent(thread, INTENT_STAY);
    schedule_forget(thread);
    map_remove(&process->target->tracer->threads, (uint64_t)thread->tid);
    process->thread_counts[thread->state]--;
    *(thread->previous ? &thread->previous->next : &process->threads) = thread->next;
    *(thread->next ? &thread->next->previous : &process->last_thread) = thread->previous;
    regcache_free(&thread->registers);
    free(thread->motion->step_traps.items);
    free(thread->motion->signals.items);
    free(thread);
}

void thread_set_state(struct thread *thread, enum thread_state state)
{
    thread->process->thread_counts[thread->state]--;
    thread->process->thread_counts[state]++;
    thread->state = state;
}

void thread_set_intent(struct thread *thread, enum intent_kind kind)
{
    struct schedule *schedule = thread->process->target->schedule;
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
    ptrace_interrupt(thread->tid);
    thread_set_state(thread, THREAD_STOPPING);
}

void process_halt(struct process *process)
{
    for (struct thread *thread = process->threads; process->thread_counts[THREAD_RUNNING] > 0; thread = thread->next)
        thread_halt(thread);
}

bool process_is_still(const struct process *process)
{
    return process->thread_counts[THREAD_RUNNING] + process->thread_counts[THREAD_STOPPING] == 0;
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

struct process *target_find_process(const struct target *target, pid_t pid)
{
    struct process *process = target->processes;
    while (process &&
           (process->phase != PROCESS_DEBUGGED || process_is_guest(process) || (pid > 0 && process->pid != pid)))
        process = process->next;
    return process;
}

struct thread *target_find_thread(const struct target *target, pid_t tid)
{
    struct thread *thread = map_get(&target->tracer->threads, (uint64_t)tid);
    bool visible =
        thread && !thread->hidden && thread->process->target == target && thread->process->phase == PROCESS_DEBUGGED;
    return visible ? thread : NULL;
}

struct thread *process_next_thread(const struct process *process, const struct thread *thread)
{
    struct thread *next = thread ? thread->next : process->threads;
    while (next && next->hidden)
        next = next->next;
    return next;
}

struct thread *target_next_thread(const struct target *target, const struct thread *thread)
{
    for (const struct process *process = thread ? thread->process : target->processes; process;
         process = process->next, thread = NULL) {
        struct thread *next = process->phase == PROCESS_DEBUGGED ? process_next_thread(process, thread) : NULL;
        if (next)
            return next;
    }
    return NULL;
}

pid_t process_live_tid(const struct process *process)
{
    const struct thread *thread = process->threads;
    while (thread && thread->state == THREAD_EXITING)
        thread = thread->next;
    return thread ? thread->tid : process->pid;
}

const struct register_info *process_register(const struct process *process, unsigned number)
{
    FOR_EACH_BIT (index, process->cpu.features) {
        const struct register_feature *feature = &process->cpu.arch->features[index];
        if (number < feature->count)
            return &feature->registers[number];
        number -= feature->count;
    }
    return NULL;
}
