#include "target/debug/signals.h"

#include "target/debug/stop_queue.h"

#include <string.h>
#include <unistd.h>

static struct owed_signal *find(const struct thread *thread, unsigned state, int signal)
{
    const struct traced_thread *own = traced(thread);
    for (size_t i = 0; i < own->signals.count; i++) {
        struct owed_signal *owed = &own->signals.items[i];
        if (owed->state == state && (signal == 0 || owed->info.si_signo == signal))
            return owed;
    }
    return NULL;
}

static struct owed_signal *find_sent(const struct thread *thread, const siginfo_t *arrived)
{
    struct owed_signal *owed = find(thread, SIGNAL_SENT, arrived->si_signo);
    bool is_ours = owed && (arrived->si_code == SI_TKILL ||
                            (arrived->si_code < 0 && arrived->si_code == owed->info.si_code &&
                             arrived->si_pid == owed->info.si_pid && arrived->si_ptr == owed->info.si_ptr));
    return is_ours ? owed : NULL;
}

static struct owed_signal *add(struct thread *thread, unsigned state, const siginfo_t *info)
{
    struct owed_signal *owed = ARRAY_PUSH(&traced(thread)->signals);
    if (owed)
        *owed = (struct owed_signal){state, *info};
    else
        ptrace_resend_signal(thread->process->pid, lwp(thread), info);
    return owed;
}

static void forget(struct thread *thread, struct owed_signal *owed)
{
    struct traced_thread *own = traced(thread);
    own->signals.count--;
    memmove(owed, owed + 1, (size_t)(own->signals.items + own->signals.count - owed) * sizeof *owed);
}

/* A client that is stepping hears of every signal: passing one would step into its handler. */
static void judge(struct thread *thread, struct owed_signal *owed)
{
    const struct process *process = thread->process;
    const struct target *target = process->target;
    int signal = owed->info.si_signo;
    bool passed = process->phase != PROCESS_DEBUGGED || !target->has_client ||
                  (target->policy.pass_signal[signal] && thread->intent.kind != INTENT_STEP);
    owed->state = passed ? SIGNAL_DUE : SIGNAL_PENDING;
    if (!passed)
        thread_queue_stop(thread, STOP_SIGNAL, signal, 0);
}

/* What comes during an attach is judged when the client first resumes the thread. */
void signal_arrive(struct thread *thread, const siginfo_t *info)
{
    const struct process *process = thread->process;
    struct owed_signal *owed = find_sent(thread, info);
    if (owed)
        owed->state = SIGNAL_DUE;
    else if ((owed = add(thread, SIGNAL_HELD, info)) && !(process->phase == PROCESS_STARTING && process->attached))
        judge(thread, owed);
}

void signal_hold(struct thread *thread, const siginfo_t *info)
{
    struct owed_signal *owed = find_sent(thread, info);
    if (owed)
        owed->state = SIGNAL_DUE;
    else
        add(thread, SIGNAL_HELD, info);
}

void signal_judge_held(struct thread *thread)
{
    for (struct owed_signal *owed; (owed = find(thread, SIGNAL_HELD, 0));)
        judge(thread, owed);
}

void signal_report_held(struct thread *thread)
{
    const struct target_policy *policy = &thread->process->target->policy;
    struct owed_signal *owed = find(thread, SIGNAL_HELD, 0);
    if (!owed || !policy->report_signal_at_attach || policy->non_stop || policy->pass_signal[owed->info.si_signo])
        return;
    owed->state = SIGNAL_REPORTED;
    thread->stop.kind = STOP_SIGNAL;
    thread->stop.value = owed->info.si_signo;
}

void signal_mark_reported(struct thread *thread, int signal)
{
    struct owed_signal *owed = find(thread, SIGNAL_PENDING, signal);
    if (!owed)
        return;
    owed->state = SIGNAL_REPORTED;
    ptrace_set_siginfo(lwp(thread), &owed->info);
}

void signal_pass_pending(struct thread *thread, int signal)
{
    for (struct owed_signal *owed; (owed = find(thread, SIGNAL_PENDING, signal));)
        owed->state = SIGNAL_DUE;
}

/* The stop's own siginfo comes first, because the client may have written it. */
void signal_answer(struct thread *thread, int signal)
{
    siginfo_t info = {0};
    if (signal != 0 &&
        (!ptrace_get_siginfo(lwp(thread), &info) || info.si_signo != signal || traced(thread)->at != TRACEE_SIGNAL)) {
        const struct owed_signal *reported = find(thread, SIGNAL_REPORTED, signal);
        info = reported ? reported->info : (siginfo_t){.si_signo = signal, .si_code = SI_USER};
        if (!reported) {
            info.si_pid = getpid();
            info.si_uid = getuid();
        }
    }
    for (struct owed_signal *owed; (owed = find(thread, SIGNAL_REPORTED, 0));)
        forget(thread, owed);
    if (signal != 0)
        add(thread, SIGNAL_DUE, &info);
}

/* A fault that the client has dealt with must not be delivered (gdb ends a function call with one), and any other
 * happens again when its instruction does. */
static bool is_dropped(const struct thread *thread, const siginfo_t *info)
{
    return thread->process->target->policy.discard_signal[info->si_signo] ||
           (signal_is_fault(info) && info->si_signo != SIGSYS && info->si_signo != SIGTRAP);
}

/* No client will decide, so only a signal that it has seen can be dropped. */
void signal_release_all(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    for (size_t i = own->signals.count; i-- > 0;) {
        struct owed_signal *owed = &own->signals.items[i];
        if (owed->state == SIGNAL_REPORTED && is_dropped(thread, &owed->info))
            forget(thread, owed);
        else if (owed->state != SIGNAL_SENT)
            owed->state = SIGNAL_DUE;
    }
}

bool signal_is_waiting(const struct thread *thread)
{
    return find(thread, SIGNAL_HELD, 0) || find(thread, SIGNAL_DUE, 0);
}

bool signal_is_fault(const siginfo_t *info)
{
    int signal = info->si_signo;
    return info->si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
                                 signal == SIGTRAP || signal == SIGSYS);
}

static bool is_stop_signal(int signal)
{
    return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

/* A fault goes first, as the kernel would have it: its handler must see the instruction that raised it. */
static struct owed_signal *first_due(const struct thread *thread)
{
    const struct traced_thread *own = traced(thread);
    for (size_t i = 0; i < own->signals.count; i++)
        if (own->signals.items[i].state == SIGNAL_DUE && signal_is_fault(&own->signals.items[i].info))
            return &own->signals.items[i];
    return find(thread, SIGNAL_DUE, 0);
}

void signal_send_due(struct thread *thread)
{
    for (struct owed_signal *owed; (owed = find(thread, SIGNAL_DUE, 0));) {
        owed->state = SIGNAL_SENT;
        ptrace_resend_signal(thread->process->pid, lwp(thread), &owed->info);
    }
}

void signal_take_due(struct thread *thread)
{
    struct process *process = thread->process;
    int signal = 0;
    struct owed_signal *owed = first_due(thread);
    if (owed && traced(thread)->can_deliver) {
        signal = owed->info.si_signo;
        traced(thread)->orders.signal = owed->info;
        forget(thread, owed);
    }
    signal_send_due(thread);
    if (is_stop_signal(signal) && traced_process(process)->job == JOB_OVERRIDDEN)
        traced_process(process)->job = JOB_RUNNING;
}
