#include "target/linux/spawn.h"

#include "base/cleanup.h"
#include "target/linux/ptrace.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <termios.h>

enum {
    CANNOT_EXECUTE = 127,
    QUERY_PERSONALITY = -1,
};

static bool terminal_lent;

static _Noreturn void give_up(int report, const char *what, const char *path)
{
    dprintf(report, "cannot %s %s: %s", what, path, strerror(errno));
    _exit(CANNOT_EXECUTE);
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
    if (plan->spare_stdio) {
        redirect(report, STDIN_FILENO, "/dev/null", O_RDONLY);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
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
        _exit(CANNOT_EXECUTE);
    /* In a group of its own, what the program sends to its group does not reach us. */
    if (plan->terminal)
        setsid();
    else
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
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(plan->command[0], plan->command);
    give_up(report, "execute", plan->command[0]);
}

pid_t spawn_traced(const struct spawn_plan *plan, int *report, struct buffer *failure)
{
    int ends[2] = {-1, -1};
    bool take_terminal = !plan->terminal && !plan->spare_stdio && !plan->stream_paths[0] &&
                         (terminal_lent || tcgetpgrp(STDIN_FILENO) == getpgrp());
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0) {
        close(ends[0]);
        become_program(plan, ends[1], take_terminal);
    }
    AUTO_CLOSE int ours = ends[0];
    cleanup_close(&ends[1]);
    if (pid < 0) {
        buffer_printf(failure, "cannot start %s: %s", plan->command[0], strerror(errno));
        return 0;
    }
    if (!ptrace_seize(pid, plan->trace_options) || write(ours, "", 1) != 1) {
        int error = errno;
        buffer_printf(failure, "cannot trace %s: ", plan->command[0]);
        ptrace_explain_refusal(pid, error, failure);
        return 0;
    }
    terminal_lent |= take_terminal;
    fcntl(ours, F_SETFL, O_NONBLOCK);
    *report = TAKE(ours, -1);
    return pid;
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
        tcsetpgrp(STDIN_FILENO, getpgrp());
    terminal_lent = false;
}
