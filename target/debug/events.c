#include "target/debug/events.h"

#include "target/debug/arrival.h"
#include "target/debug/family.h"
#include "target/debug/hits.h"
#include "target/debug/leave.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/patching/patching.h"
#include "target/debug/process.h"
#include "target/debug/resume.h"
#include "target/debug/shadow_stack.h"
#include "target/debug/signals.h"
#include "target/debug/start.h"
#include "target/debug/step_over.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"

static void arrive(struct thread *thread, enum ptrace_event_kind kind)
{
    thread_set_state(thread, THREAD_STOPPED);
    traced(thread)->at = kind;
    traced(thread)->can_deliver = false;
    traps_of(thread->process)->memory.tid = lwp(thread);
    schedule_ready(thread);
}

/* One thread has ended, and its process goes on. */
static void announce_exit(struct thread *thread, int code)
{
    struct process *process = thread->process;
    struct target *target = process->target;
    if (process->phase != PROCESS_DEBUGGED)
        return;
    schedule_of(target)->lost_resumed |= thread->intent.kind != INTENT_STAY;
    if (target->policy.report_threads || thread->report_exit)
        target_queue_stop(target, (struct stop){STOP_THREAD_EXITED, process->shown_pid, thread->tid, code, 0});
}

static void end_process(struct thread *last, struct ptrace_event event)
{
    struct process *process = last->process;
    enum stop_kind kind = event.kind == TRACEE_EXITED ? STOP_EXITED : STOP_KILLED;
    if (process->phase == PROCESS_STARTING)
        process_fail_start(process, event);
    else if (process_is_clone_child(process))
        announce_exit(last, event.value);
    else if (process->phase == PROCESS_DEBUGGED)
        target_queue_stop(process->target, (struct stop){kind, process->pid, (uint64_t)process->pid, event.value, 0});
    process_dismiss_clone_children(process);
    process_release_orphans(process);
    process_destroy(process);
}

static void on_exited(struct thread *thread, struct ptrace_event event)
{
    struct process *process = thread->process;
    /* Until an attach is complete, there may be threads that we have yet to seize. */
    bool is_attaching = process->phase == PROCESS_STARTING && process->attached;
    if (lwp(thread) == process->pid || (!thread->next && !thread->previous && !is_attaching)) {
        end_process(thread, event);
        return;
    }
    /* Unless an attach came too late, only a fatal signal skips the stop before exiting. It takes every thread. */
    traced_process(process)->ending |= thread->state != THREAD_EXITING && process->phase != PROCESS_STARTING;
    bool is_last = traced_process(process)->thread_counts[THREAD_EXITING] > 0 && !process_next_thread(process, NULL);
    if (!traced_process(process)->ending && !is_last)
        announce_exit(thread, event.value);
    thread_destroy(thread);
}

static bool is_exiting_alone(struct thread *thread)
{
    uint64_t call;
    return thread->process->cpu.arch && host_system_call_number(registers_of(thread), &call) &&
           call == thread->process->cpu.arch->exit_calls[0];
}

/* The kernel keeps a leader's status back until the other threads have ended, so this is the last we hear for now. */
static void on_exiting(struct thread *thread)
{
    struct process *process = thread->process;
    bool alone = is_exiting_alone(thread);
    traced_process(process)->ending |= !alone && process->phase != PROCESS_STARTING;
    step_over_cancel(thread);
    step_end(thread);
    thread_drop_stops(thread);
    thread->hidden = true;
    thread_leave(thread, TRACEE_CONTINUE, THREAD_EXITING);
    if (alone && lwp(thread) == process->pid && process_next_thread(process, NULL)) {
        announce_exit(thread, 0);
        thread_set_intent(thread, INTENT_STAY);
    }
}

static void note_job_control(struct thread *thread, struct ptrace_event event)
{
    struct process *process = thread->process;
    const struct target *target = process->target;
    if (event.kind == TRACEE_INTERRUPTED) {
        traced_process(process)->job = JOB_RUNNING;
    } else if (traced_process(process)->job == JOB_RUNNING) {
        traced_process(process)->job = JOB_STOPPED;
        if (process->phase == PROCESS_DEBUGGED && !thread->hidden && !target->policy.pass_signal[event.value])
            thread_queue_stop(thread, STOP_JOB_CONTROL, event.value, 0);
    }
}

static void on_interrupted(struct thread *thread, struct arrival *arrival)
{
    struct traced_thread *own = traced(thread);
    own->in_system_call = false;
    note_job_control(thread, arrival->event);
    restart_take_stop(&own->restart, &own->registers, arrival->event.kind);
    /* The thread runs into that signal's stop, and executes none of its code on the way. */
    if (arrival->has_signal_ahead) {
        thread_leave(thread, own->resumed == TRACEE_STEP ? TRACEE_STEP : TRACEE_CONTINUE, THREAD_STOPPING);
        return;
    }
    step_over_end(thread, NULL);
    if (HAS_PATCHES)
        patching_take_stop(thread, NULL);
    step_end(thread);
}

static void on_signal(struct thread *thread, struct arrival *arrival)
{
    siginfo_t *info = &arrival->info;
    traced(thread)->in_system_call = false;
    /* A step into a signal handler ends in a stop that only looks like a signal's. */
    traced(thread)->can_deliver = info->si_signo != SIGTRAP || info->si_code != SIGTRAP;
    /* A trap cuts no call, and most stops are for one. */
    if (!signal_is_fault(info) || traced(thread)->restart.phase != RESTART_NONE)
        restart_take_stop(&traced(thread)->restart, registers_of(thread), TRACEE_SIGNAL);
    if (!step_over_end(thread, info) && !thread_handle_trap(thread, arrival) && !shadow_stack_mend(thread, info))
        signal_arrive(thread, info);
    step_end(thread);
}

static bool is_caught(const struct process *process, uint64_t call)
{
    if (!process->catch_system_calls || process->phase != PROCESS_DEBUGGED)
        return false;
    for (size_t i = 0; i < process->caught_calls.count; i++)
        if (process->caught_calls.items[i] == call)
            return true;
    return process->caught_calls.count == 0;
}

/* The stops of a call that we have made again are ours alone, until it ends for the program. That ends a step, too. */
static bool follow_restarted_call(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (!restart_take_stop(&own->restart, &own->registers, TRACEE_SYSTEM_CALL))
        return false;
    if (own->in_system_call || restart_wants_interrupt(&own->restart)) {
        thread_go(thread, own->wanted);
        return true;
    }
    if (own->wanted == TRACEE_STEP)
        thread_finish_step(thread);
    return false;
}

static void on_system_call(struct thread *thread, struct arrival *arrival)
{
    (void)arrival;
    struct traced_thread *own = traced(thread);
    own->in_system_call = !own->in_system_call;
    /* After sigreturn the kernel no longer says which call it was, so the entry's number stands. */
    uint64_t call;
    if (host_system_call_number(registers_of(thread), &call))
        own->system_call = call;
    if (follow_restarted_call(thread))
        return;
    step_over_end(thread, NULL);
    if (own->wanted != TRACEE_CONTINUE)
        step_end(thread);
    if (is_caught(thread->process, own->system_call))
        thread_queue_stop(thread, own->in_system_call ? STOP_SYSTEM_CALL_ENTRY : STOP_SYSTEM_CALL_RETURN,
                          (int)own->system_call, 0);
}

static void on_child(struct thread *thread, struct arrival *arrival)
{
    traced(thread)->in_system_call = true;
    step_over_end(thread, NULL);
    traps_of(thread->process)->vforks += arrival->event.kind == TRACEE_VFORK;
    thread_handle_child(thread, arrival->event.kind, arrival->other);
}

static void on_vfork_done(struct thread *thread, struct arrival *arrival)
{
    (void)arrival;
    struct process *process = thread->process;
    traced(thread)->in_system_call = true;
    traps_of(process)->vforks -= traps_of(process)->vforks > 0;
    if (process->phase == PROCESS_DEBUGGED && process->target->policy.report_vforks)
        thread_queue_stop(thread, STOP_VFORK_DONE, 0, 0);
}

static void on_exec(struct thread *thread, struct arrival *arrival)
{
    traced(thread)->in_system_call = true;
    if (process_is_clone_child(thread->process))
        announce_exit(thread, 0);
    process_dismiss_clone_children(thread->process);
    thread_handle_exec(thread, arrival->other);
}

static void on_stop(struct thread *thread, struct arrival *arrival, bool was_stopping)
{
    static void (*const handlers[])(struct thread *, struct arrival *) = {
        [TRACEE_SIGNAL] = on_signal,
        [TRACEE_GROUP_STOP] = on_interrupted,
        [TRACEE_INTERRUPTED] = on_interrupted,
        [TRACEE_SYSTEM_CALL] = on_system_call,
        [TRACEE_CLONE] = on_child,
        [TRACEE_FORK] = on_child,
        [TRACEE_VFORK] = on_child,
        [TRACEE_VFORK_DONE] = on_vfork_done,
        [TRACEE_EXEC] = on_exec,
    };
    enum ptrace_event_kind kind = arrival->event.kind;
    arrive(thread, kind);
    /* Our interrupt may have cut this call short. Only the stop that it asked for can make the call go on. */
    traced(thread)->orders.interrupt = was_stopping && kind == TRACEE_SYSTEM_CALL;
    if (step_has_entered_handler(thread))
        thread_finish_step(thread);
    if (thread->process->cpu.arch)
        handlers[kind](thread, arrival);
    else if (kind == TRACEE_SIGNAL)
        signal_hold(thread, &arrival->info);
    pages_report(thread);
}

void thread_handle_event(struct thread *thread, struct ptrace_event event)
{
    if (event.kind == TRACEE_EXITED || event.kind == TRACEE_KILLED) {
        on_exited(thread, event);
        return;
    }
    bool was_stopping = thread->state == THREAD_STOPPING;
    struct arrival arrival = {.event = event};
    thread_keep_event(thread, event);
    if (!arrival_read(thread, &arrival)) {
        thread_stall(thread);
        return;
    }
    thread_forget_orders(thread);
    if (event.kind == TRACEE_EXITING)
        on_exiting(thread);
    else
        on_stop(thread, &arrival, was_stopping);
}
