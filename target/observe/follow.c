#include "target/observe/follow.h"

#include "base/cleanup.h"

#include <string.h>
#include <time.h>

enum {
    FOLLOW_EVERYTHING = TRACEE_FOLLOW_THREADS | TRACEE_FOLLOW_FORKS | TRACEE_FOLLOW_EXEC,
    DEATH_POLL_LIMIT = 2000,
    DEATH_POLL_NS = 500000,
    EVENTS_PER_TURN = 256,
};

static bool is_among(int signal_number, const int *signals, size_t count)
{
    while (count && signals[count - 1] != signal_number)
        count--;
    return count;
}

static bool stops_by_default(int signal_number)
{
    static const int signals[] = {SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU};
    return is_among(signal_number, signals, COUNT_OF(signals));
}

static bool kills_by_default(int signal_number)
{
    static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
    return !stops_by_default(signal_number) && !is_among(signal_number, harmless, COUNT_OF(harmless));
}

static bool is_crash(int signal_number)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGQUIT, SIGXCPU, SIGXFSZ};
    return is_among(signal_number, signals, COUNT_OF(signals));
}

/* The line holds a mask in hex, with signal 1 as its lowest bit. */
static bool mask_has(const char *status, const char *label, int signal_number)
{
    const char *digits = strstr(status, label);
    if (!digits)
        return false;
    digits += strlen(label);
    size_t length = strcspn(digits, "\n");
    size_t bit = (size_t)signal_number - 1;
    return bit / 4 < length && strtoul((char[]){digits[length - 1 - bit / 4], '\0'}, NULL, 16) >> bit % 4 & 1;
}

static bool stop_process(struct follow *follow, pid_t pid, const struct ptrace_event *first)
{
    follow->halt = (struct halt){.pid = pid};
    follow->state = FOLLOW_STOPPED;
    return (!first || halt_add_stopped(&follow->halt, first)) && halt_gather(&follow->halt);
}

/* A thread that cannot be resumed would stay stopped for as long as we traced it. */
static void resume_thread(struct follow *follow, pid_t tid, enum ptrace_resume how, int signal_number)
{
    if (!ptrace_resume(tid, how, signal_number) && errno != ESRCH)
        follow->error = errno;
}

static void pass_on(struct follow *follow, const struct ptrace_event *event)
{
    if (event->kind == TRACEE_EXITED || event->kind == TRACEE_KILLED) {
        if (event->tid != follow->root)
            return;
        follow->exit_status = event->value + (event->kind == TRACEE_KILLED ? EXIT_SIGNAL_BASE : 0);
        follow->state = FOLLOW_ENDED;
    } else if (event->kind == TRACEE_GROUP_STOP) {
        resume_thread(follow, event->tid, TRACEE_LISTEN, 0);
        /* The shell is waiting for us, not for the program. */
        if (event->tid == follow->root && TAKE(follow->was_asked_to_stop, false))
            kill(getpid(), SIGSTOP);
    } else {
        resume_thread(follow, event->tid, TRACEE_CONTINUE, event->kind == TRACEE_SIGNAL ? event->value : 0);
    }
}

/* A traced thread is woken even for a signal that it ignores. */
static void hide_wakeup(pid_t tid)
{
    struct target_cpu cpu;
    if (!host_describe(tid, &cpu))
        return;
    struct regcache cache = {.tid = tid, .cpu = &cpu};
    host_system_call_retry(&cache, true);
    regcache_flush(&cache);
    regcache_free(&cache);
}

struct arrival {
    enum {
        ARRIVAL_CAUGHT,
        ARRIVAL_UNREMARKABLE,
        ARRIVAL_CTRL_C, /* meant for the debugger */
        ARRIVAL_FATAL,
    } kind;
    siginfo_t info; /* for the last two */
    pid_t process;
};

static struct arrival examine_signal(const struct follow *follow, const struct ptrace_event *event)
{
    AUTO_BUFFER struct buffer file = {0};
    const char *status = proc_read(event->tid, "status", &file) ? buffer_string(&file) : "";
    int number = event->value;
    bool is_caught = mask_has(status, "\nSigCgt:\t", number);
    bool kills = !is_caught && !mask_has(status, "\nSigIgn:\t", number) && kills_by_default(number);
    bool may_be_ctrl_c = !follow->is_transparent && number == SIGINT;

    struct arrival arrival = {.kind = is_caught ? ARRIVAL_CAUGHT : ARRIVAL_UNREMARKABLE};
    struct proc_status thread;
    if (!(kills || may_be_ctrl_c) || !ptrace_get_siginfo(event->tid, &arrival.info) ||
        !proc_read_status(event->tid, &thread))
        return arrival;
    arrival.process = thread.process;
    /* Descendants end by SIGPIPE and SIGTERM as a matter of course. */
    if (may_be_ctrl_c && arrival.info.si_code == SI_KERNEL)
        arrival.kind = ARRIVAL_CTRL_C;
    else if (kills && (is_crash(number) || (thread.process == follow->root && number != SIGPIPE)))
        arrival.kind = ARRIVAL_FATAL;
    return arrival;
}

static bool take_signal(struct follow *follow, const struct ptrace_event *event)
{
    struct arrival arrival = examine_signal(follow, event);
    if (arrival.kind == ARRIVAL_FATAL) {
        follow->fatal = arrival.info;
        return stop_process(follow, arrival.process, event);
    }
    if (arrival.kind != ARRIVAL_CAUGHT)
        hide_wakeup(event->tid);
    resume_thread(follow, event->tid, TRACEE_CONTINUE, arrival.kind == ARRIVAL_CTRL_C ? 0 : event->value);
    return true;
}

/* The terminal signals our whole process group, and so does a program that signals its own. */
static void relay(struct follow *follow, const siginfo_t *info)
{
    if (stops_by_default(info->si_signo) || info->si_signo == SIGCONT)
        follow->was_asked_to_stop = info->si_signo != SIGCONT;
    struct proc_status sender;
    bool is_from_outside = info->si_code <= 0 && info->si_pid != getpid() &&
                           !(proc_read_status(info->si_pid, &sender) && sender.tracer == getpid());
    bool is_hangup_of_leader = info->si_code > 0 && info->si_signo == SIGHUP && getsid(0) == getpid();
    if (is_from_outside || is_hangup_of_leader)
        kill(follow->root, info->si_signo);
}

/* Returns with the state still FOLLOW_RUNNING and `is_idle` set once no event is left. */
static bool take_events(struct follow *follow, bool *is_idle)
{
    struct ptrace_event event;
    for (int i = 0; i < EVENTS_PER_TURN && follow->state == FOLLOW_RUNNING; i++) {
        if ((errno = follow->error))
            return false;
        *is_idle = !ptrace_wait(-1, false, &event);
        if (*is_idle)
            return errno == 0;
        if (event.kind != TRACEE_SIGNAL)
            pass_on(follow, &event);
        else if (!take_signal(follow, &event))
            return false;
    }
    return true;
}

bool follow_wait(struct follow *follow, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    while (follow->state == FOLLOW_RUNNING) {
        /* Our own signals come first: the program may already have stopped for the same Ctrl-Z. */
        siginfo_t info;
        while (sigtimedwait(&follow->awaited, &info, &(struct timespec){0}) > 0)
            if (info.si_signo != SIGCHLD)
                relay(follow, &info);
        bool is_idle = false;
        if (!take_events(follow, &is_idle))
            return false;
        if (is_idle && sigtimedwait(&follow->awaited, &info, timeout_ms < 0 ? NULL : &timeout) < 0)
            break;
        if (is_idle && info.si_signo != SIGCHLD)
            relay(follow, &info);
        if (timeout_ms >= 0 && (!is_idle || info.si_signo == SIGCHLD))
            return take_events(follow, &is_idle);
    }
    return true;
}

static bool await_exec(struct follow *follow)
{
    struct ptrace_event event;
    while (follow->state == FOLLOW_RUNNING) {
        if ((errno = follow->error))
            return false;
        if (!ptrace_wait(follow->root, true, &event)) {
            if (errno != EINTR)
                return false;
        } else if (event.kind == TRACEE_EXEC) {
            return stop_process(follow, follow->root, &event);
        } else {
            pass_on(follow, &event);
        }
    }
    return true;
}

bool follow_launch(struct follow *follow, const struct follow_options *options, bool *cannot_execute)
{
    *follow = (struct follow){.state = FOLLOW_ENDED, .is_transparent = options->is_transparent};
    *cannot_execute = false;
    struct held_program program;
    if (!held_program_start(&program, options->command, options->streams))
        return false;
    follow->root = program.pid;
    follow->state = FOLLOW_RUNNING;
    sigemptyset(&follow->awaited);
    sigaddset(&follow->awaited, SIGCHLD);
    if (options->is_transparent)
        sigfillset(&follow->awaited);
    sigdelset(&follow->awaited, SIGBUS); /* blocked, it would be fatal when a file of ours is truncated */
    sigprocmask(SIG_BLOCK, &follow->awaited, NULL);
    signal(SIGCHLD, SIG_DFL);

    int error = ptrace_seize(follow->root, FOLLOW_EVERYTHING) ? 0 : errno;
    if (!error) {
        held_program_release(&program, true);
        error = await_exec(follow) ? 0 : errno;
    }
    int exec_error = held_program_finish(&program);
    *cannot_execute = exec_error != 0;
    errno = exec_error ? exec_error : error;
    return errno == 0;
}

/* A signal may overtake our interrupt. Returns whether any thread is left. */
static bool examine_halt(struct follow *follow)
{
    struct halted_thread *threads = follow->halt.threads.items;
    bool is_live = false;
    for (size_t i = 0; i < follow->halt.threads.count; i++) {
        is_live |= halted_thread_is_live(&threads[i]);
        if (threads[i].state != HALT_STOPPED || threads[i].event.kind != TRACEE_SIGNAL)
            continue;
        struct arrival arrival = examine_signal(follow, &threads[i].event);
        if (arrival.kind == ARRIVAL_CTRL_C)
            threads[i].event.kind = TRACEE_INTERRUPTED;
        if (arrival.kind == ARRIVAL_FATAL && !follow->fatal.si_signo) {
            follow->fatal = arrival.info;
            threads[0] = TAKE(threads[i], threads[0]);
        }
    }
    return is_live;
}

bool follow_interrupt(struct follow *follow)
{
    if (!follow_wait(follow, 0))
        return false;
    if (follow->state != FOLLOW_RUNNING)
        return true;
    if (!stop_process(follow, follow->root, NULL))
        return false;
    if (examine_halt(follow))
        return true;
    follow_resume(follow); /* it was already on its way out */
    while (follow->state == FOLLOW_RUNNING && !halt_live_thread(follow->root))
        if (!follow_wait(follow, 1))
            return false;
    return true;
}

/* Otherwise another thread could exit first, or crash too, and change the outcome. */
static void await_death(const struct halt *halt)
{
    const struct halted_thread *other = NULL;
    for (size_t i = 1; i < halt->threads.count && !other; i++)
        if (halt->threads.items[i].state == HALT_STOPPED)
            other = &halt->threads.items[i];
    siginfo_t info;
    for (int i = 0; other && i < DEATH_POLL_LIMIT && ptrace_get_siginfo(other->tid, &info); i++)
        nanosleep(&(struct timespec){.tv_nsec = DEATH_POLL_NS}, NULL);
}

void follow_resume(struct follow *follow)
{
    follow->state = FOLLOW_RUNNING;
    for (size_t i = 0; i < follow->halt.threads.count; i++) {
        const struct halted_thread *thread = &follow->halt.threads.items[i];
        if (thread->state == HALT_STOPPED || thread->state == HALT_ENDED)
            pass_on(follow, &thread->event);
        if (i == 0 && follow->fatal.si_signo)
            await_death(&follow->halt);
    }
    follow->fatal.si_signo = 0;
    halt_free(&follow->halt);
}

void follow_finish(struct follow *follow, bool kill_it)
{
    if (follow->state != FOLLOW_ENDED && kill_it)
        kill(follow->root, SIGKILL);
    else if (follow->state == FOLLOW_RUNNING && !follow->error)
        stop_process(follow, follow->root, NULL);
    halt_detach(&follow->halt);
    halt_free(&follow->halt);
    follow->state = FOLLOW_ENDED;
}
