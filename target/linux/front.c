#include "target/linux/front.h"

#include "base/cleanup.h"
#include "target/linux/proc.h"
#include "target/linux/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define STATUS_SIGNAL SIGRTMIN

static pid_t front;
static pid_t job;

/* Whoever is at the other end of a pipe or a socket waits for the last copy to be closed. */
static void close_descriptors(bool keeps_own)
{
    pid_array fds = {0};
    (void)!proc_list_descriptors(getpid(), &fds);
    for (size_t i = 0; i < fds.count; i++)
        if (fds.items[i] > STDERR_FILENO && !(keeps_own && fcntl(fds.items[i], F_GETFD) & FD_CLOEXEC))
            close(fds.items[i]);
    free(fds.items);
}

static _Noreturn void end_as(int status)
{
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_SETMASK, &others, NULL);
    raise(WTERMSIG(status));
    _exit(EXIT_SIGNAL_BASE + WTERMSIG(status));
}

/* The first process of a container has orphans to collect too. */
static _Noreturn void stand_in(pid_t worker, const sigset_t *awaited, const sigset_t *relayed)
{
    close_descriptors(false);
    for (int status;;) {
        siginfo_t info;
        int signal = sigwaitinfo(awaited, &info);
        for (pid_t child; signal == SIGCHLD && (child = waitpid(-1, &status, WNOHANG)) > 0;)
            if (child == worker)
                end_as(status);
        if (signal == STATUS_SIGNAL && info.si_pid == worker)
            end_as(info.si_value.sival_int);
        if (signal > 0 && signal != SIGCHLD && sigismember(relayed, signal))
            sigqueue(worker, signal, (union sigval){.sival_int = info.si_code});
    }
}

bool front_split(const sigset_t *relayed)
{
    sigset_t awaited = *relayed, usual;
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, STATUS_SIGNAL);
    struct sigaction before;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    sigprocmask(SIG_BLOCK, &awaited, &usual);
    pid_t own = getpid(), worker = fork();
    if (worker > 0)
        stand_in(worker, &awaited, relayed);
    front = worker == 0 ? own : 0;
    sigaction(SIGCHLD, &before, NULL);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    return worker == 0;
}

void front_leave_job(void)
{
    job = getpgrp();
    setpgid(0, 0);
}

pid_t front_pid(void)
{
    return front;
}

pid_t front_job(void)
{
    return job ? job : getpgrp();
}

bool front_has_gone(void)
{
    return front && getppid() != front;
}

bool front_is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != front_job();
}

bool front_signal_is_from_terminal(const siginfo_t *info)
{
    return (info->si_code == SI_QUEUE && info->si_pid == front ? info->si_value.sival_int : info->si_code) == SI_KERNEL;
}

void front_dismiss(int wait_status)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    close_descriptors(true);
    if (!front_has_gone())
        sigqueue(front, STATUS_SIGNAL, (union sigval){.sival_int = wait_status});
}
