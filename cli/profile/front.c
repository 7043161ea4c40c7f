#include "cli/profile/front.h"

#include "base/cleanup.h"
#include "target/linux/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define STATUS_SIGNAL SIGRTMIN

const int front_signals[FRONT_SIGNAL_COUNT] = {SIGINT, SIGTERM, SIGHUP};

static pid_t front;
static pid_t job;

static _Noreturn void end_as(int status)
{
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(WTERMSIG(status));
    _exit(EXIT_SIGNAL_BASE + WTERMSIG(status));
}

static _Noreturn void stand_in(pid_t worker, const sigset_t *awaited)
{
    for (int status;;) {
        siginfo_t info;
        int signal = sigwaitinfo(awaited, &info);
        if (signal == SIGCHLD && waitpid(worker, &status, WNOHANG) == worker)
            end_as(status);
        if (signal == STATUS_SIGNAL && info.si_pid == worker)
            _exit(info.si_value.sival_int);
        if (signal > 0 && signal != SIGCHLD && signal != STATUS_SIGNAL)
            sigqueue(worker, signal, (union sigval){.sival_int = info.si_code});
    }
}

bool front_split(void)
{
    sigset_t awaited, usual;
    sigemptyset(&awaited);
    for (size_t i = 0; i < FRONT_SIGNAL_COUNT; i++)
        sigaddset(&awaited, front_signals[i]);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, STATUS_SIGNAL);
    struct sigaction before;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    front = getpid();
    job = getpgrp();
    pid_t worker = fork();
    if (worker > 0)
        stand_in(worker, &awaited);
    sigaction(SIGCHLD, &before, NULL);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return worker == 0;
}

void front_leave_job(void)
{
    prctl(PR_SET_NAME, "unspool-sampler");
    signal(SIGTTOU, SIG_IGN);
    setpgid(0, 0);
}

bool front_has_gone(void)
{
    return getppid() != front;
}

bool front_is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != job;
}

bool front_signal_is_from_terminal(const siginfo_t *info)
{
    return (info->si_code == SI_QUEUE && info->si_pid == front ? info->si_value.sival_int : info->si_code) == SI_KERNEL;
}

void front_dismiss(int status)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    if (!front_has_gone())
        sigqueue(front, STATUS_SIGNAL, (union sigval){.sival_int = status});
}
