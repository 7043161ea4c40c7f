#include "target/debug/resume.h"

#include "target/debug/orders.h"
#include "target/debug/patching/patching.h"
#include "target/debug/signals.h"
#include "target/debug/step_over.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"

#include <elf.h>

void thread_resume(struct thread *thread, struct intent intent, int signal)
{
    struct process *process = thread->process;
    if (traced_process(process)->job == JOB_STOPPED)
        traced_process(process)->job = JOB_OVERRIDDEN;
    /* The client expects the handler to run first, and then the breakpoint to be hit. */
    if (signal != 0)
        step_over_cancel(thread);
    signal_answer(thread, signal);
    thread->stop.kind = STOP_NONE;
    traced(thread)->range_steps = 0;
    thread_set_intent(thread, intent.kind);
    thread->intent.range = intent.range;
    schedule_of(process->target)->lost_resumed = false;
}

void thread_request_stop(struct thread *thread, enum stop_kind reason)
{
    if (thread->intent.kind == INTENT_STAY)
        return;
    traced(thread)->stop_as = reason;
    thread_set_intent(thread, INTENT_STOP);
    thread_halt(thread);
}

/* A call that is made again would run into a trap on its own instruction, with our arguments. */
static bool can_follow_call(const struct thread *thread, enum ptrace_resume how)
{
    const struct traced_thread *own = traced(thread);
    if (own->restart.phase == RESTART_NONE || own->restart.phase == RESTART_INSIDE)
        return true;
    uint64_t end = own->restart.call.pc;
    const struct trap *two = trap_table_find(traps_of(thread->process), end - 2);
    const struct trap *four = trap_table_find(traps_of(thread->process), end - 4);
    return how != TRACEE_LISTEN && own->step_over.stage == STEP_OVER_NONE && !(two && two->inserted) &&
           !(four && four->inserted && four->code.size == 4);
}

void thread_go(struct thread *thread, enum ptrace_resume how)
{
    struct traced_thread *own = traced(thread);
    own->wanted = how;
    own->withdrawals = traps_of(thread->process)->withdrawals;
    if (restart_before_resume(&own->restart, &own->registers, own->orders.signal.si_signo,
                              can_follow_call(thread, how)))
        how = TRACEE_TO_SYSTEM_CALL;
    own->orders.interrupt |= restart_wants_interrupt(&own->restart);
    if (restart_deadline(&own->restart) != 0)
        tracer_wake_at(tracer_of(thread->process->target), thread_deadline(thread));
    own->resumed = how;
    own->in_system_call &= how == TRACEE_TO_SYSTEM_CALL;
    thread_leave(thread, how,
                 own->at == TRACEE_VFORK ? THREAD_VFORKING
                 : own->orders.interrupt ? THREAD_STOPPING
                                         : THREAD_RUNNING);
}

static enum ptrace_resume request_for(const struct thread *thread, enum departure departure)
{
    if (departure == DEPART_STEP)
        return TRACEE_STEP;
    return departure == DEPART_TO_SYSTEM_CALL || thread->process->catch_system_calls ? TRACEE_TO_SYSTEM_CALL
                                                                                     : TRACEE_CONTINUE;
}

void thread_depart(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (thread->intent.kind == INTENT_STOP) {
        thread_queue_stop(thread, own->stop_as, 0, 0);
        return;
    }
    /* A client's write leaves the registers unread. */
    if (!regcache_fetch(registers_of(thread), NT_PRSTATUS)) {
        thread_stall(thread);
        return;
    }
    trap_table_unpark(traps_of(thread->process));
    if (own->at == TRACEE_GROUP_STOP && traced_process(thread->process)->job == JOB_STOPPED) {
        thread_go(thread, TRACEE_LISTEN);
        return;
    }
    if (HAS_PATCHES)
        patching_before_departure(thread);
    if (thread->state != THREAD_STOPPED)
        return;
    if (own->step_over.stage == STEP_OVER_OWED) {
        enum departure departure = step_over_begin(thread);
        if (departure == DEPART_NOT_YET)
            return;
        if (own->step_over.stage != STEP_OVER_NONE) {
            thread_go(thread, request_for(thread, departure));
            return;
        }
    }
    signal_judge_held(thread);
    if (own->pending > 0)
        return;
    enum departure departure = thread_is_stepping(thread) ? step_begin(thread) : DEPART_CONTINUE;
    if (departure == DEPART_NOT_YET)
        return;
    signal_take_due(thread);
    thread_go(thread, request_for(thread, departure));
}
