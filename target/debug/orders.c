#include "target/debug/orders.h"

#include "base/clock.h"
#include "target/debug/pages/pages.h"

#include <errno.h>
#include <string.h>

enum {
    STALL_INTERVAL_MS = 2,
    STALL_LIMIT_MS = 5000,
};

static void give_up(struct thread *thread, int error)
{
    struct buffer *failure = &tracer_of(thread->process->target)->failure;
    if (failure->size == 0)
        buffer_printf(failure, "ptrace keeps failing for thread %d: %s", lwp(thread), strerror(error));
}

/* ESRCH means that the thread is dying, which is an event of its own unless an exec has taken its id. */
void thread_stall(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    int error = errno;
    int64_t now = clock_ms();
    if (error == ESRCH && own->stall.since != 0 && !is_our_tracee(lwp(thread))) {
        thread_forget_orders(thread);
        if (thread->process->phase == PROCESS_LEAVING || thread->process->phase == PROCESS_STARTING)
            thread_set_state(thread, THREAD_EXITING);
        thread->hidden |= thread->state == THREAD_EXITING;
        return;
    }
    if (own->stall.since == 0)
        own->stall.since = now;
    else if (error != ESRCH && now - own->stall.since >= STALL_LIMIT_MS)
        give_up(thread, error);
    tracer_wake_at(tracer_of(thread->process->target), now + STALL_INTERVAL_MS);
    errno = error;
}

void thread_forget_orders(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    own->orders.interrupt = own->orders.leave = own->orders.detach = own->stall.has_event = false;
    own->orders.signal.si_signo = 0;
    own->stall.since = 0;
}

void thread_keep_event(struct thread *thread, struct ptrace_event event)
{
    struct stall *stall = &traced(thread)->stall;
    int64_t since = stall->since;
    thread_forget_orders(thread);
    *stall = (struct stall){since, true, event};
    thread_set_state(thread, THREAD_STOPPING);
}

bool thread_block_signals(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (own->mask_state == MASK_OWN && !ptrace_block_signals(lwp(thread), &own->own_mask))
        return false;
    own->mask_state = MASK_BLOCKED;
    return true;
}

void thread_unblock_signals(struct thread *thread)
{
    if (traced(thread)->mask_state == MASK_BLOCKED)
        traced(thread)->mask_state = MASK_OWED;
}

bool thread_settle(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    if (own->mask_state == MASK_OWED && ptrace_set_signal_mask(lwp(thread), &own->own_mask))
        own->mask_state = MASK_OWN;
    return own->mask_state != MASK_OWED && regcache_flush(&own->registers);
}

/* Where perf has taken a thread's debug registers, no wait will free them. */
static bool update_points(struct thread *thread)
{
    const struct process *process = thread->process;
    unsigned generation = traced_process(process)->point_generation;
    if (traced(thread)->point_generation == generation)
        return true;
    traced(thread)->has_points |= process->point_count > 0;
    if (host_points_apply(&process->cpu, lwp(thread), process->points, process->point_count)) {
        traced(thread)->point_generation = generation;
        traced(thread)->has_points = process->point_count > 0;
        return true;
    }
    if (errno != ENOSPC && errno != EINVAL)
        return false;
    target_warn(process->target, "thread %d runs without its hardware points: %s", lwp(thread), strerror(errno));
    return true;
}

static bool prepare_to_leave(struct thread *thread)
{
    const siginfo_t *signal = &traced(thread)->orders.signal;
    return thread->state == THREAD_EXITING || (thread_settle(thread) && update_points(thread) &&
                                               (signal->si_signo == 0 || ptrace_set_siginfo(lwp(thread), signal)));
}

/* A thread can listen only from a fresh group stop, which an interrupt leads to. */
static bool leave(struct thread *thread)
{
    struct orders *orders = &traced(thread)->orders;
    int signal = orders->signal.si_signo;
    if (!orders->detach && pages_take_resume(thread, orders->how, signal))
        return true;
    if (!(orders->detach ? ptrace_detach(lwp(thread), signal) : ptrace_resume(lwp(thread), orders->how, signal))) {
        orders->interrupt |= orders->how == TRACEE_LISTEN;
        return false;
    }
    regcache_invalidate(registers_of(thread));
    if (orders->detach)
        thread_set_state(thread, THREAD_EXITING);
    return true;
}

static bool carry_out(struct thread *thread)
{
    struct orders *orders = &traced(thread)->orders;
    if (orders->interrupt && !ptrace_interrupt(lwp(thread)))
        return false;
    if (orders->interrupt && orders->how == TRACEE_LISTEN)
        orders->how = TRACEE_CONTINUE;
    orders->interrupt = false;
    return !orders->leave || (prepare_to_leave(thread) && leave(thread));
}

void thread_carry_out(struct thread *thread)
{
    if (carry_out(thread))
        thread_forget_orders(thread);
    else
        thread_stall(thread);
}

void thread_leave(struct thread *thread, enum ptrace_resume how, enum thread_state state)
{
    traced(thread)->orders.leave = true;
    traced(thread)->orders.how = how;
    thread_set_state(thread, state);
    thread_carry_out(thread);
}

void thread_halt(struct thread *thread)
{
    if (thread->state != THREAD_RUNNING)
        return;
    traced(thread)->orders.interrupt = true;
    thread_set_state(thread, THREAD_STOPPING);
    thread_carry_out(thread);
}

void process_halt(struct process *process)
{
    for (struct thread *thread = process->threads; traced_process(process)->thread_counts[THREAD_RUNNING] > 0;
         thread = thread->next)
        thread_halt(thread);
}
