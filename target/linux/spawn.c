#include "target/linux/spawn.h"

#include "base/cleanup.h"
#include "target/linux/front.h"
#include "target/linux/ptrace.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <termios.h>

enum {
    REPORT_SIZE = 8192,
    QUERY_PERSONALITY = -1,
};

static bool terminal_lent;

static _Noreturn void give_up(int report, const char *what, const char *path)
{
    dprintf(report, "%d cannot %s %s: %s", errno, what, path, strerror(errno));
    _exit(EXIT_NOT_FOUND);
}

static void redirect(int report, int stream, const char *path, int flags)
{
    int fd = open(path, flags, 0666);
    if (fd < 0 || dup2(fd, stream) < 0)
        give_up(report, "open", path);
    if (fd != stream)
        close(fd);
}

static void set_up_streams(const struct spawn_plan *plan, int report)
{
    if (plan->spare_stdio)
        redirect(report, STDIN_FILENO, "/dev/null", O_RDONLY);
    if (plan->spare_stdio || plan->spare_output)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    for (int stream = 0; stream < 3; stream++) {
        const char *path = plan->stream_paths[stream];
        if (stream == STDERR_FILENO && path && plan->stream_paths[1] && strcmp(path, plan->stream_paths[1]) == 0)
            dup2(STDOUT_FILENO, STDERR_FILENO);
        else if (path)
            redirect(report, stream, path, stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC);
        else if (plan->terminal)
            redirect(report, stream, plan->terminal, O_RDWR | O_NOCTTY);
    }
}

/* Docker's default filter refuses the call, and the program can be debugged all the same. */
static void disable_randomization(void)
{
    int current = personality((unsigned)QUERY_PERSONALITY);
    if (current < 0 || personality((unsigned)current | ADDR_NO_RANDOMIZE) < 0)
        dprintf(STDERR_FILENO, "unspool-server: warning: cannot disable address randomization: personality: %s\n",
                strerror(errno));
}

static _Noreturn void become_program(const struct spawn_plan *plan, int report, bool take_terminal)
{
    char go;
    if (read(report, &go, 1) != 1)
        _exit(EXIT_NOT_FOUND);
    /* In a group of its own, what the program sends to its group does not reach us. */
    if (plan->terminal)
        setsid();
    else if (!plan->shares_our_job)
        setpgid(0, 0);
    if (take_terminal)
        tcsetpgrp(STDIN_FILENO, getpid());
    if (plan->disable_randomization)
        disable_randomization();
    if (plan->directory && chdir(plan->directory) != 0)
        give_up(report, "change to directory", plan->directory);
    set_up_streams(plan, report);
    for (size_t i = 0; i < plan->environment_count; i++) {
        if (strchr(plan->environment[i], '='))
            putenv(plan->environment[i]);
        else
            unsetenv(plan->environment[i]);
    }
    sigset_t none;
    sigemptyset(&none);
    if (!plan->shares_our_job)
        sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(plan->command[0], plan->command);
    give_up(report, "execute", plan->command[0]);
}

bool spawn_held(const struct spawn_plan *plan, struct spawned *child)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    bool take_terminal = !plan->shares_our_job && !plan->terminal && !plan->spare_stdio && !plan->stream_paths[0] &&
                         (terminal_lent || tcgetpgrp(STDIN_FILENO) == front_job());
    child->pid = fork();
    if (child->pid == 0) {
        close(ours);
        become_program(plan, theirs, take_terminal);
    }
    terminal_lent |= take_terminal && child->pid > 0;
    child->channel = child->pid > 0 ? TAKE(ours, -1) : -1;
    return child->pid > 0;
}

void spawn_release(const struct spawned *child, bool run_it)
{
    if (run_it)
        send(child->channel, "", 1, MSG_NOSIGNAL);
    shutdown(child->channel, SHUT_WR);
}

int spawn_read_failure(int channel, struct buffer *failure)
{
    char report[REPORT_SIZE], *line;
    ssize_t size = recv(channel, report, sizeof report - 1, MSG_DONTWAIT);
    report[MAX(size, 0)] = '\0';
    int error = (int)strtol(report, &line, 10);
    if (error && failure)
        buffer_add_string(failure, line + strspn(line, " "));
    return error;
}

int spawn_finish(struct spawned *child)
{
    AUTO_CLOSE int channel = TAKE(child->channel, -1);
    return spawn_read_failure(channel, NULL);
}

pid_t spawn_traced(const struct spawn_plan *plan, int *channel, struct buffer *failure)
{
    struct spawned child;
    if (!spawn_held(plan, &child)) {
        buffer_printf(failure, "cannot start %s: %s", plan->command[0], strerror(errno));
        return 0;
    }
    int error = ptrace_seize(child.pid, plan->trace_options) ? 0 : errno;
    if (error) {
        buffer_printf(failure, "cannot trace %s: ", plan->command[0]);
        ptrace_explain_refusal(child.pid, error, failure);
        spawn_finish(&child);
        return 0;
    }
    spawn_release(&child, true);
    *channel = child.channel;
    return child.pid;
}

int spawn_open_terminal(struct buffer *path)
{
    AUTO_CLOSE int fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    struct termios settings;
    const char *name = fd >= 0 && unlockpt(fd) == 0 && tcgetattr(fd, &settings) == 0 ? ptsname(fd) : NULL;
    if (!name)
        return -1;
    settings.c_lflag &= ~(tcflag_t)ECHO;
    settings.c_oflag &= ~(tcflag_t)ONLCR;
    tcsetattr(fd, TCSANOW, &settings);
    buffer_add_string(path, name);
    return path->failed ? -1 : TAKE(fd, -1);
}

void spawn_reclaim_terminal(void)
{
    if (terminal_lent)
        tcsetpgrp(STDIN_FILENO, front_job());
    terminal_lent = false;
}
