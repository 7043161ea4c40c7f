#include "target/debug/family.h"

#include "target/debug/await.h"
#include "target/debug/breakpoints.h"
#include "target/debug/events.h"
#include "target/debug/inject.h"
#include "target/debug/pages/pages.h"
#include "target/debug/process.h"
#include "target/debug/step_over.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"
#include "target/linux/proc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The child's first stop, which comes before it runs any code. False if it was killed instead. */
static bool first_stop(struct tracer *tracer, pid_t child, struct ptrace_event *event)
{
    if (tracer_take_early(tracer, child, event))
        return true;
    /* Its stop may have been collected, and lost for want of memory to keep it. */
    siginfo_t info;
    if (tracer->out_of_memory && ptrace_get_siginfo(child, &info)) {
        if (!ptrace_wait_for_stop(child, event))
            *event = (struct ptrace_event){child, TRACEE_INTERRUPTED, SIGTRAP};
        return true;
    }
    return tracer_await(tracer, child, event);
}

static void introduce_thread(struct thread *parent, struct thread *child)
{
    const struct process *process = parent->process;
    if (process->phase == PROCESS_DEBUGGED && parent->report_clone) {
        child->hidden = true;
        thread_queue_stop(parent, STOP_CLONE, lwp(child), 0);
        return;
    }
    if (parent->intent.kind != INTENT_STAY)
        thread_set_intent(child, parent->intent.kind == INTENT_STOP ? INTENT_STOP : INTENT_CONTINUE);
    if (process->phase == PROCESS_DEBUGGED && process->target->policy.report_threads)
        thread_queue_stop(child, STOP_THREAD_CREATED, 0, 0);
}

static void adopt_thread(struct thread *parent, struct ptrace_event first)
{
    struct thread *child = thread_create(parent->process, first.tid, THREAD_STOPPING);
    if (!child) {
        tracer_of(parent->process->target)->out_of_memory = true;
        return;
    }
    introduce_thread(parent, child);
    thread_handle_event(child, first);
}

/* The child starts as nobody's, and is let go as soon as no trap can hurt it. */
static struct thread *adopt_process(struct process *parent, struct ptrace_event first, bool shares_memory)
{
    struct trap_table *table = shares_memory ? traps_of(parent) : trap_table_fork(traps_of(parent), first.tid);
    if (shares_memory)
        table->users++;
    struct process *process = table ? process_create(parent->target, first.tid, table) : NULL;
    struct thread *thread = process ? thread_create(process, first.tid, THREAD_STOPPING) : NULL;
    if (!thread) {
        /* The server now winds up, and the kernel releases the child when it exits. */
        tracer_of(parent->target)->out_of_memory = true;
        if (process)
            process_destroy(process);
        if (!shares_memory)
            trap_table_clean_child(traps_of(parent), first.tid);
        return NULL;
    }
    process->phase = PROCESS_SHARING_TRAPS;
    process->cpu = parent->cpu;
    process->attached = parent->attached;
    thread_set_intent(thread, INTENT_CONTINUE);
    thread_handle_event(thread, first);
    return thread;
}

static void announce_process(struct thread *parent, struct thread *child, enum stop_kind kind)
{
    const struct process *original = parent->process;
    struct process *process = child->process;
    process->phase = PROCESS_UNANNOUNCED;
    thread_set_intent(child, INTENT_STAY);
    if (original->target->policy.children_inherit_points && original->point_count > 0) {
        memcpy(process->points, original->points, sizeof process->points);
        process->point_count = original->point_count;
        process_change_points(process);
    }
    if (original->target->policy.children_inherit_points && kind == STOP_FORK)
        pages_inherit(process, original);
    thread_queue_stop(parent, kind, lwp(child), 0);
}

/* The client's breakpoints are its parent's, so a clone child with memory of its own has none. */
static void introduce_clone_child(struct thread *parent, struct thread *child)
{
    struct process *clone = child->process;
    clone->phase = PROCESS_DEBUGGED;
    clone->shown_pid = child->stop.pid = parent->process->shown_pid;
    if (traps_of(clone) != traps_of(parent->process))
        trap_table_remove_breakpoints(traps_of(clone));
    thread_set_intent(child, INTENT_STAY);
    introduce_thread(parent, child);
}

void thread_handle_child(struct thread *parent, enum ptrace_event_kind kind, pid_t tid)
{
    struct process *process = parent->process;
    const struct target_policy *policy = &process->target->policy;
    if (tracer_find_thread(tracer_of(process->target), tid))
        return;
    /* The kind of event follows the child's exit signal, not whether it is a thread. */
    bool is_thread = ptrace_signal_thread(process->pid, tid, 0) || errno == EPERM;
    struct ptrace_event first;
    if (!first_stop(tracer_of(process->target), tid, &first))
        return;
    if (is_thread) {
        adopt_thread(parent, first);
        return;
    }
    bool shares_memory = ptrace_shares_memory(lwp(parent), tid, kind != TRACEE_FORK);
    struct thread *child = adopt_process(process, first, shares_memory);
    if (!child || process->phase != PROCESS_DEBUGGED)
        return;
    if (kind == TRACEE_VFORK && policy->report_vforks)
        announce_process(parent, child, STOP_VFORK);
    else if (kind == TRACEE_FORK && policy->report_forks && !shares_memory)
        announce_process(parent, child, STOP_FORK);
    else if (kind == TRACEE_CLONE && policy->shows_clone_children)
        introduce_clone_child(parent, child);
}

static bool find_orphan(struct process *process, struct ptrace_event *first)
{
    struct tracer *tracer = tracer_of(process->target);
    size_t position = 0;
    for (const struct ptrace_event *event; (event = map_next(&tracer->early, &position));) {
        struct proc_status status;
        if (proc_read_status(event->tid, &status) && status.process == event->tid &&
            (status.parent == process->pid || !tracer_find_thread(tracer, status.parent)))
            return tracer_take_early(tracer, event->tid, first);
    }
    return false;
}

/* A thread that is killed in the middle of a fork never reports it, and the child would stay frozen. */
void process_release_orphans(struct process *process)
{
    for (struct ptrace_event first; find_orphan(process, &first);)
        adopt_process(process, first, false);
}

/* The thread that called exec has taken the leader's id, and every other thread has gone without a word. */
static void keep_only(struct thread *leader, pid_t former)
{
    struct process *process = leader->process;
    struct thread *caller = tracer_find_thread(tracer_of(process->target), former);
    if (caller && caller != leader) {
        thread_set_intent(leader, caller->intent.kind);
        traced(leader)->system_call = traced(caller)->system_call;
        traced(leader)->resumed = traced(caller)->resumed;
        traced(leader)->signals.count = 0;
        traced(leader)->mask_state = MASK_OWN;
        traced(leader)->restart.phase = RESTART_NONE;
    }
    for (struct thread *thread = process->threads, *next; thread; thread = next) {
        next = thread->next;
        if (thread != leader)
            thread_destroy(thread);
    }
    leader->hidden = false;
    leader->intent.range = (struct range){0};
    step_over_cancel(leader);
    step_end(leader);
    thread_drop_stops(leader);
}

void thread_handle_exec(struct thread *leader, pid_t former)
{
    struct process *process = leader->process;
    keep_only(leader, former);
    process_release_orphans(process);
    struct trap_table *table = trap_table_open(lwp(leader), process->attached);
    if (table) {
        pid_t leftover = pages_free(process);
        process_forget_program(process);
        traced_process(process)->traps = table;
        if (leftover != 0 && !process->catch_system_calls)
            thread_reap(leader, leftover);
    } else {
        tracer_of(process->target)->out_of_memory = true;
    }
    traced_process(process)->ending = false;
    traced_process(process)->trap_actions = (struct trap_actions){0};
    if (process->phase == PROCESS_DEBUGGED)
        proc_keep_open(process->pid);
    if (traced_process(process)->execs_to_start > 0)
        traced_process(process)->execs_to_start--;
    else if (process->phase == PROCESS_DEBUGGED && process->target->policy.report_execs)
        thread_queue_stop(leader, STOP_EXEC, 0, 0);
}
