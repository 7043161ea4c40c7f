#include "target/debug/wind_up.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "target/debug/leave.h"
#include "target/debug/schedule.h"
#include "target/debug/signals.h"
#include "target/debug/traced.h"
#include "target/debug/tracer.h"
#include "target/debug/tracing/experiment.h"
#include "target/linux/front.h"

#include <sys/prctl.h>
#include <unistd.h>

enum {
    WIND_UP_LIMIT_MS = 10000,  /* for threads that the kernel cannot stop, and for stalled ones */
    HURRIED_MS = 2000,         /* the end of that time */
    TRANSFER_PATIENCE_MS = 50, /* after which the front does not wait for us */
    WIND_UP_SLICE_MS = 2,
    LINGERING_SLICE_MS = 500,
    CRASH_LIMIT = 4,
    CRASH_STACK_SIZE = 256 << 10,
};

bool target_wind_up(struct target *target)
{
    experiment_stop(experiment_of(target), TRACE_DISCONNECTED, NULL);
    bool still = target_pause(target);
    for (struct process *process = target->processes, *next; process; process = next) {
        next = process->next;
        if (!process->attached && (process->phase == PROCESS_DEBUGGED || process->phase == PROCESS_STARTING))
            process_kill(process);
        else if (process->phase == PROCESS_STARTING)
            process_release(process);
        else if (process->phase == PROCESS_DEBUGGED && still)
            process_detach(process);
    }
    target_reconcile(target);
    return !target->processes;
}

static bool wind_up_targets(struct tracer *tracer)
{
    bool done = true;
    for (size_t i = 0; i < tracer->targets.count; i++)
        done &= target_wind_up(tracer->targets.items[i]);
    return done;
}

/* Whether the kernel's idea of the thread's registers is not the program's. */
static bool is_misplaced(const struct thread *thread)
{
    const struct traced_thread *own = traced(thread);
    if (own->stall.has_event)
        return own->stall.event.kind == TRACEE_SIGNAL && own->stall.event.value == SIGTRAP;
    return thread->state != THREAD_EXITING && own->registers.sets[0].dirty;
}

/* Our exit will resume the thread as it is, and forget any signal that we have taken. */
static void forsake(struct thread *thread)
{
    const struct traced_thread *own = traced(thread);
    struct process *process = thread->process;
    if (is_misplaced(thread)) {
        ptrace_signal_thread(process->pid, lwp(thread), SIGSTOP);
        target_warn(process->target, "process %d is left stopped: the registers of thread %d could not be put back",
                    process->pid, lwp(thread));
    } else if (own->stall.has_event && own->stall.event.kind == TRACEE_SIGNAL) {
        ptrace_signal_thread(process->pid, lwp(thread), own->stall.event.value);
    }
    if (own->orders.signal.si_signo != 0)
        ptrace_resend_signal(process->pid, lwp(thread), &own->orders.signal);
    signal_release_all(thread);
    signal_send_due(thread);
}

static void forsake_processes(struct target *target)
{
    for (struct process *process = target->processes; process; process = process->next) {
        trap_table_remove_breakpoints(traps_of(process));
        for (struct thread *thread = process->threads; thread; thread = thread->next)
            forsake(thread);
    }
}

static bool only_finishes_transfers(const struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->targets.count; i++)
        for (const struct process *process = tracer->targets.items[i]->processes; process; process = process->next)
            for (const struct thread *thread = process->threads; thread; thread = thread->next)
                if (process->phase != PROCESS_LEAVING || traced(thread)->restart.phase != RESTART_INSIDE ||
                    !restart_is_unfinished(&traced(thread)->restart))
                    return false;
    return true;
}

/* As far as its user can tell, the server then ends. */
static bool stay_behind(const struct tracer *tracer)
{
    if (!front_pid() || tracer->is_hurried || !only_finishes_transfers(tracer))
        return false;
    watcher_dismiss();
    prctl(PR_SET_NAME, PTRACE_PASSING_TRACER);
    front_dismiss(tracer->fatal_signal ? tracer->fatal_signal : front_exit_with(tracer->exit_status));
    return true;
}

void tracer_wind_up(struct tracer *tracer)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGINT);
    bool lingers = false;
    for (int64_t start = clock_ms(); !wind_up_targets(tracer) && clock_ms() < start + WIND_UP_LIMIT_MS;) {
        lingers = lingers || (clock_ms() > start + TRANSFER_PATIENCE_MS && stay_behind(tracer));
        bool is_calm = lingers && !tracer->is_hurried;
        unsigned slice = is_calm ? MIN((unsigned)tracer_timeout(tracer), LINGERING_SLICE_MS) : WIND_UP_SLICE_MS;
        int signal = sigtimedwait(&awaited, NULL, &(struct timespec){.tv_nsec = (long)slice * NS_PER_MS});
        start = is_calm ? clock_ms() : start;
        tracer->is_hurried |= (lingers || !front_pid()) && (signal == SIGTERM || signal == SIGINT);
        tracer->is_hurried |= clock_ms() >= start + WIND_UP_LIMIT_MS - HURRIED_MS || tracer->out_of_memory ||
                              tracer->failure.size || (tracer->fatal_signal && !front_pid());
        tracer_notice(tracer, 0);
        tracer_advance(tracer);
    }
    for (size_t i = 0; i < tracer->targets.count; i++)
        forsake_processes(tracer->targets.items[i]);
    watcher_dismiss();
}

static struct tracer *volatile guarded;

void die_of_signal(int signal)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(signal);
    _exit(1);
}

/* Every thread's orders say what is left to do for it, so the work can be taken up wherever the crash broke it off,
 * and again if a damaged heap brings on another. */
static void handle_fatal_signal(int signal, siginfo_t *info, __attribute__((unused)) void *context)
{
    static int crashes;
    struct tracer *tracer = guarded;
    bool is_crash = signal_is_fault(info) || (signal == SIGABRT && info->si_pid == getpid());
    if (tracer && !is_crash && TAKE(tracer->fatal_signal, signal) == 0) {
        int error = errno;
        kill(getpid(), SIGCHLD);
        errno = error;
        return;
    }
    if (tracer && ++crashes <= CRASH_LIMIT) {
        tracer->has_crashed = true;
        tracer->is_hurried |= crashes > 1 || !front_pid();
        tracer->fatal_signal = signal;
        tracer_wake_at(tracer, clock_ms());
        tracer_wind_up(tracer);
    }
    die_of_signal(signal);
}

/* SIGALRM is for seizes, and the rest of these end no process. */
static bool is_fatal(int signal)
{
    return signal != SIGALRM && signal != SIGCHLD && signal != SIGCONT && signal != SIGURG && signal != SIGWINCH &&
           signal != SIGTSTP && signal != SIGTTIN && signal != SIGTTOU;
}

void tracer_survive_crashes(struct tracer *tracer)
{
    static _Alignas(16) char stack[CRASH_STACK_SIZE];
    static bool is_installed;
    guarded = tracer;
    if (!tracer || TAKE(is_installed, true))
        return;
    stack_t existing;
    if (sigaltstack(NULL, &existing) == 0 && (existing.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = handle_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigaddset(&action.sa_mask, SIGALRM);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction old;
        if (is_fatal(signal) && sigaction(signal, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signal, &action, NULL);
    }
}
