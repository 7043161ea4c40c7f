#include "target/observe/follow.h"

#include "base/cleanup.h"
#include "base/clock.h"

enum {
    DEATH_POLL_LIMIT = 2000,
    DEATH_POLL_NS = 500000,
    EXIT_EVENT = 6,               /* PTRACE_EVENT_EXIT, in the code of such a stop's siginfo */
    SAME_QUIT_NS = NS_PER_SECOND, /* within which a sender's SIGQUIT to the program is the one that we got too */
};

static bool is_among(int signal, const int *signals, size_t count)
{
    while (count && signals[count - 1] != signal)
        count--;
    return count;
}

static bool stops_by_default(int signal)
{
    static const int signals[] = {SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
    return is_among(signal, signals, COUNT_OF(signals));
}

static bool kills_by_default(int signal)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
    return !stops_by_default(signal) && !is_among(signal, harmless, COUNT_OF(harmless));
}

static bool is_fault(int signal)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    return is_among(signal, signals, COUNT_OF(signals));
}

static bool dumps_core(int signal)
{
    return is_fault(signal) || signal == SIGQUIT || signal == SIGXCPU || signal == SIGXFSZ;
}

/* What a handler sends itself does not replace the fault that it is handling. */
static void remember_fault(struct observed_thread *thread, const siginfo_t *info)
{
    struct caught_fault *fault = thread->context;
    struct unspool_registers registers;
    if ((info->si_code <= 0 && (info->si_code != SI_TKILL || (fault && fault->info.si_code > 0))) ||
        !observed_thread_registers(thread, &registers) || (!fault && !(fault = malloc(sizeof *fault))))
        return;
    const struct unspool_arch *arch = thread->cpu.arch;
    *fault = (struct caught_fault){*info, arch_interrupted_at(arch, &registers).address, registers.value[arch->sp]};
    if (!TAKE(thread->context, fault))
        ptrace_set_options(thread->tid, OBSERVE_EVERYTHING | TRACEE_FOLLOW_EXITS);
}

/* The terminal signals our whole process group. */
static bool is_meant_for_us(const struct follow *follow, const siginfo_t *info, bool kills)
{
    if (!follow->is_transparent)
        return info->si_signo == SIGINT && info->si_code == SI_KERNEL;
    return info->si_signo == SIGQUIT && kills &&
           (info->si_code == SI_KERNEL || info->si_pid == getpid() ||
            (info->si_pid == follow->quit_sender && clock_ns() < follow->quit_ends_ns));
}

/* Descendants end by SIGPIPE and SIGTERM as a matter of course. */
static bool take_signal(const struct follow *follow, struct observed_thread *thread)
{
    int signal = thread->event.value;
    struct proc_status status;
    siginfo_t info;
    if (!kills_by_default(signal) || !proc_read_status(thread->tid, &status) || !ptrace_get_siginfo(thread->tid, &info))
        return false;
    bool is_caught = proc_signals_hold(&status.caught, signal);
    bool kills = !is_caught && !proc_signals_hold(&status.ignored, signal);
    if (is_meant_for_us(follow, &info, kills)) {
        thread->event.value = 0;
        return false;
    }
    if (is_caught && is_fault(signal))
        remember_fault(thread, &info);
    return kills && (dumps_core(signal) || (thread->pid == follow->observer.root && signal != SIGPIPE));
}

static bool is_failing_process(const struct observed_thread *thread)
{
    struct proc_call call;
    return thread->cpu.arch && proc_read_call(thread->tid, &call) && call.in_call &&
           call.number == thread->cpu.arch->exit_calls[1] && (uint8_t)call.arguments[0] != 0;
}

static bool is_news(struct follow *follow, struct observed_thread *thread)
{
    switch (thread->event.kind) {
    case TRACEE_SIGNAL:
        return take_signal(follow, thread);
    case TRACEE_EXITING:
        return thread->context && is_failing_process(thread);
    default:
        return false;
    }
}

static bool keeps(void *context, struct observed_thread *thread)
{
    struct follow *follow = context;
    bool is_root = thread->tid == follow->observer.root;
    if (thread->event.kind == TRACEE_EXEC)
        return is_root && TAKE(follow->awaits_exec, false);
    /* The shell is waiting for us, not for the program. */
    if (thread->event.kind == TRACEE_GROUP_STOP && is_root)
        follow->stops_too |= TAKE(follow->was_asked_to_stop, false);
    if (observed_thread_is_halted(thread))
        return thread->pid == follow->halted_pid;
    bool is_kept = !follow->awaits_exec && is_news(follow, thread);
    follow->has_news |= is_kept;
    return is_kept;
}

static void loses(void *context, struct observed_thread *thread)
{
    (void)context;
    free(thread->context);
}

static bool would_die_of(pid_t pid, int signal)
{
    struct proc_status status;
    return proc_read_status(pid, &status) && !proc_signals_hold(&status.caught, signal) &&
           !proc_signals_hold(&status.blocked, signal);
}

/* The terminal signals our whole process group, and so does a program that signals its own. */
static void relay(void *context, const siginfo_t *info)
{
    struct follow *follow = context;
    pid_t root = follow->observer.root;
    int signal = info->si_signo;
    if (stops_by_default(signal) || signal == SIGCONT)
        follow->was_asked_to_stop = signal != SIGCONT;
    struct proc_status sender;
    bool is_from_outside = info->si_code <= 0 && info->si_pid != getpid() &&
                           !(proc_read_status(info->si_pid, &sender) && sender.tracer == getpid());
    bool is_hangup_of_leader = info->si_code > 0 && signal == SIGHUP && getsid(0) == getpid();
    if (signal == SIGQUIT && (is_from_outside || info->si_code == SI_KERNEL)) {
        follow->is_dump_wanted = true;
        follow->quit_sender = info->si_pid;
        follow->quit_ends_ns = UINT64_MAX;
        if (would_die_of(root, signal))
            return;
    }
    if (is_from_outside || is_hangup_of_leader)
        kill(root, signal);
}

static struct observed_thread *find_news(struct follow *follow)
{
    size_t position = 0;
    for (struct observed_thread *thread; follow->has_news && (thread = map_next(&follow->observer.threads, &position));)
        if (thread->is_held && !thread->is_dismissed && !observed_thread_is_halted(thread))
            return thread;
    follow->has_news = false;
    return NULL;
}

/* The program's copy of our SIGQUIT has to wait for the dump, and for as long as the program blocks it. */
static void time_quit(struct follow *follow)
{
    struct proc_status status;
    if (follow->quit_ends_ns == UINT64_MAX && !follow->is_dump_wanted &&
        !(proc_read_status(follow->observer.root, &status) && proc_signals_hold(&status.pending, SIGQUIT)))
        follow->quit_ends_ns = clock_ns() + SAME_QUIT_NS;
}

struct observed_thread *follow_serve(struct follow *follow, uint64_t until_ns)
{
    time_quit(follow);
    if (!follow->has_news)
        observer_serve(&follow->observer, until_ns);
    if (TAKE(follow->stops_too, false))
        kill(getpid(), SIGSTOP);
    return find_news(follow);
}

bool follow_launch(struct follow *follow, const struct spawn_plan *plan, bool *cannot_execute)
{
    struct observer *observer = &follow->observer;
    observer_init(observer, (struct observer_client){keeps, loses, follow->is_transparent ? relay : NULL, follow});
    struct spawned program;
    *cannot_execute = false;
    if (!spawn_held(plan, &program))
        return false;
    observer->root = program.pid;
    follow->awaits_exec = true;
    if (follow->is_transparent)
        sigfillset(&observer->awaited);
    sigprocmask(SIG_BLOCK, &observer->awaited, NULL);
    signal(SIGCHLD, SIG_DFL);

    int error = observer_attach(observer, program.pid, NULL) ? 0 : errno;
    spawn_release(&program, !error);
    while (!error && follow->awaits_exec && !follow_has_ended(follow)) {
        follow_serve(follow, UINT64_MAX);
        error = observer->error;
    }
    int exec_error = spawn_finish(&program);
    *cannot_execute = exec_error != 0;
    errno = exec_error ? exec_error : error;
    return errno == 0;
}

/* Otherwise another thread could exit first, or crash too, and change the outcome. */
static void await_death(const struct observer *observer, pid_t pid)
{
    size_t position = 0;
    const struct observed_thread *other;
    while ((other = map_next(&observer->threads, &position)) && !(other->pid == pid && other->is_held))
        continue;
    siginfo_t info;
    for (int i = 0;
         other && i < DEATH_POLL_LIMIT && ptrace_get_siginfo(other->tid, &info) && info.si_code >> 8 != EXIT_EVENT; i++)
        nanosleep(&(struct timespec){.tv_nsec = DEATH_POLL_NS}, NULL);
}

void follow_resume(struct follow *follow, pid_t first)
{
    struct observed_thread *thread = observer_thread(&follow->observer, first);
    follow->halted_pid = 0;
    if (thread && thread->is_held) {
        pid_t pid = thread->pid;
        bool is_fatal = thread->event.kind == TRACEE_SIGNAL;
        observer_resume(&follow->observer, thread);
        if (is_fatal)
            await_death(&follow->observer, pid);
    }
    observer_resume_halted(&follow->observer);
}
