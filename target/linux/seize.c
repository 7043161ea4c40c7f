/* The part of ptrace.h that begins tracing, and says why it could not. */
#include "target/linux/ptrace.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    SEIZE_TRIES = 8,
    PATIENCE_US = 20000,
};

/* Who had the last thread that was refused for that reason. It may have let go by the time that this is explained. */
static struct holder {
    pid_t tid;
    pid_t pid;
    char name[PROC_NAME_SIZE];
} last_holder;

/* The kernel restarts a seize after any signal handler, so only a jump gets out of one. */
static sigjmp_buf way_out;
static volatile sig_atomic_t is_seizing;

static void leave_seize(__attribute__((unused)) int signal)
{
    if (is_seizing)
        siglongjmp(way_out, 1);
}

/* A seize waits for an exec, which waits for us to collect the threads that it has killed. Between these two calls a
 * seize that takes long gives EAGAIN instead. It may have succeeded all the same. */
struct seize_limit {
    struct sigaction action;
    sigset_t mask;
};

static void limit_seizes(struct seize_limit *limit)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave_seize, .sa_flags = SA_NODEFER | SA_RESTART},
              &limit->action);
    sigprocmask(SIG_UNBLOCK, &alarm, &limit->mask);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, PATIENCE_US}, {0, PATIENCE_US}}, NULL);
}

static void unlimit_seizes(const struct seize_limit *limit)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_SETMASK, &limit->mask, NULL);
    sigaction(SIGALRM, &limit->action, NULL);
}

static uintptr_t kernel_options(unsigned options)
{
    uintptr_t flags = PTRACE_O_TRACESYSGOOD;
    if (options & TRACEE_FOLLOW_THREADS)
        flags |= PTRACE_O_TRACECLONE;
    if (options & TRACEE_FOLLOW_FORKS)
        flags |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE;
    if (options & TRACEE_FOLLOW_EXEC)
        flags |= PTRACE_O_TRACEEXEC;
    if (options & TRACEE_FOLLOW_EXITS)
        flags |= PTRACE_O_TRACEEXIT;
    if (options & TRACEE_KILL_WITH_US)
        flags |= PTRACE_O_EXITKILL;
    return flags;
}

/* Gives an errno value, or 0. */
static int seize_once(pid_t tid, unsigned options)
{
    if (sigsetjmp(way_out, 0)) {
        is_seizing = false;
        return EAGAIN;
    }
    is_seizing = true;
    long result = syscall(SYS_ptrace, (long)PTRACE_SEIZE, (long)tid, 0L, kernel_options(options));
    is_seizing = false;
    return result == 0 ? 0 : errno;
}

bool ptrace_set_options(pid_t tid, unsigned options)
{
    return syscall(SYS_ptrace, (long)PTRACE_SETOPTIONS, (long)tid, 0L, kernel_options(options)) == 0;
}

/* A tracer may be a thread of the program that the user knows, or a child that does its tracing under another name. */
static struct holder name_holder(pid_t tid, pid_t tracer)
{
    struct proc_status status = {.process = tracer};
    (void)!proc_read_status(tracer, &status);
    struct holder own = {tid, status.process, ""}, parent = {tid, status.parent, ""};
    proc_thread_name(own.pid, own.pid, own.name);
    proc_thread_name(parent.pid, parent.pid, parent.name);
    AUTO_BUFFER struct buffer program = {0};
    AUTO_BUFFER struct buffer parents_program = {0};
    bool is_helper = proc_read_link(own.pid, "exe", &program) && proc_read_link(parent.pid, "exe", &parents_program) &&
                     strcmp(program.data, parents_program.data) == 0 && strcmp(own.name, parent.name) != 0;
    return is_helper ? parent : own;
}

/* An exec makes the leader a zombie for a moment, and then gives its id to another thread; and another tracer may have
 * just left. So one refusal proves nothing. */
bool ptrace_seize(pid_t tid, unsigned options)
{
    struct proc_status status = {0};
    int error = EPERM;
    last_holder.tid = 0;
    for (unsigned tries = 0; tries < SEIZE_TRIES && error == EPERM && !status.tracer; tries++)
        if ((error = seize_once(tid, options)) == EPERM)
            (void)!proc_read_status(tid, &status);
    if (status.tracer && status.tracer != (pid_t)syscall(SYS_gettid))
        last_holder = name_holder(tid, status.tracer);
    errno = error == EPERM && proc_is_dead(tid) ? ESRCH : error;
    return error == 0;
}

static bool is_ours(pid_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, &status) && status.tracer == (pid_t)syscall(SYS_gettid) && status.state != 'Z' &&
           status.state != 'X';
}

int ptrace_seize_threads(pid_array *tids, unsigned options, pid_t *refused)
{
    struct seize_limit limit;
    limit_seizes(&limit);
    size_t kept = 0;
    int error = 0;
    for (size_t i = 0; i < tids->count && !error; i++) {
        pid_t tid = tids->items[i];
        error = ptrace_seize(tid, options) ? 0 : errno;
        bool is_seized = !error || is_ours(tid);
        if (is_seized)
            tids->items[kept++] = tid;
        if (error == ESRCH || (is_seized && error != EAGAIN))
            error = 0;
        else if (error != EAGAIN)
            *refused = tid;
    }
    unlimit_seizes(&limit);
    tids->count = kept;
    return error;
}

bool ptrace_is_passing_tracer(pid_t tracer)
{
    struct proc_thread thread;
    return proc_read_thread(tracer, &thread) && strcmp(thread.name, PTRACE_PASSING_TRACER) == 0;
}

bool ptrace_is_held(pid_t tid, bool counts_passing)
{
    struct proc_status status;
    struct proc_thread tracer;
    if (!proc_read_status(tid, &status) || !status.tracer)
        return false;
    /* /proc may hide another user's tracer, which has then not gone. */
    if (proc_read_thread(status.tracer, &tracer) ? !counts_passing && strcmp(tracer.name, PTRACE_PASSING_TRACER) == 0
                                                 : kill(status.tracer, 0) != 0 && errno == ESRCH)
        return false;
    last_holder = name_holder(tid, status.tracer);
    return true;
}

/* Yama's ptrace_scope as a digit; '0' where there is no Yama. */
static char yama_scope(void)
{
    char scope = '0';
    int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, &scope, 1) != 1)
            scope = '0';
        close(fd);
    }
    return scope;
}

static bool is_kernel_thread(pid_t pid)
{
    struct proc_thread thread;
    return proc_read_thread(pid, &thread) && thread.is_kernel_thread;
}

static void explain_permission(pid_t pid, const struct proc_status *status, struct buffer *out)
{
    char scope = yama_scope();
    bool privileged = geteuid() == 0;
    if (status->tracer != 0 || last_holder.tid == pid) {
        struct holder holder = status->tracer ? name_holder(pid, status->tracer) : last_holder;
        buffer_printf(out, "it is already traced by process %d (%s)", holder.pid, holder.name);
    } else if (status->state == 'Z' || status->state == 'X') {
        buffer_add_string(out, "it is a zombie: it has already exited");
    } else if (status->process == getpid()) {
        buffer_add_string(out, "a process cannot trace itself");
    } else if (is_kernel_thread(pid)) {
        buffer_add_string(out, "it is a kernel thread");
    } else if (!privileged && (status->uid != getuid() || status->effective_uid != getuid())) {
        buffer_printf(out, "it belongs to another user (uid %u)",
                      status->uid != getuid() ? status->uid : status->effective_uid);
    } else if (scope == '3' || (scope != '0' && !privileged)) {
        buffer_printf(out, "Yama forbids it (/proc/sys/kernel/yama/ptrace_scope is %c)", scope);
    } else {
        buffer_add_string(out, "permission denied: it is not dumpable, or a sandbox withholds CAP_SYS_PTRACE");
    }
}

void ptrace_explain_refusal(pid_t pid, int error, struct buffer *out)
{
    struct proc_status status;
    if (error == ESRCH)
        buffer_add_string(out, "no such process");
    else if ((error == EPERM || error == EACCES) && proc_read_status(pid, &status))
        explain_permission(pid, &status, out);
    else
        buffer_add_string(out, strerror(error));
}
