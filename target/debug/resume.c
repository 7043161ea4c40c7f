/* Taking one thread out of its stop. */
#include "target/debug/internal.h"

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

/* A thread that cannot be resumed has been killed, and its death will be reported like any other event. */
void thread_go(struct thread *thread, enum ptrace_resume how, int signal)
{
    struct traced_thread *own = traced(thread);
    regcache_flush(registers_of(thread));
    regcache_invalidate(registers_of(thread));
    thread_update_points(thread);
    ptrace_resume(lwp(thread), how, signal);
    own->resumed = how;
    own->in_system_call &= how == TRACEE_TO_SYSTEM_CALL;
    thread_set_state(thread, own->at == TRACEE_VFORK ? THREAD_VFORKING : THREAD_RUNNING);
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
    if (own->at == TRACEE_GROUP_STOP && traced_process(thread->process)->job == JOB_STOPPED) {
        thread_go(thread, TRACEE_LISTEN, 0);
        return;
    }
    if (own->step_over.stage == STEP_OVER_OWED) {
        enum departure departure = step_over_begin(thread);
        if (departure == DEPART_NOT_YET)
            return;
        if (own->step_over.stage != STEP_OVER_NONE) {
            thread_go(thread, request_for(thread, departure), 0);
            return;
        }
    }
    signal_judge_held(thread);
    if (own->pending > 0)
        return;
    enum departure departure = thread->intent.kind == INTENT_STEP ? step_begin(thread) : DEPART_CONTINUE;
    if (departure != DEPART_NOT_YET)
        thread_go(thread, request_for(thread, departure), signal_take_due(thread));
}
