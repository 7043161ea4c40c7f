#include "stub/host/shell.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

/* The outer shell's standard input is the status pipe. */
static const char script[] = "(cd \"$2\" && exec /bin/sh -c \"$1\") </dev/null; echo $? >&0";

static int spawn(pid_t *pid, char *const *words, int output, int status)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !error; fd++)
        error = posix_spawn_file_actions_adddup2(&actions, fd == STDIN_FILENO ? status : output, fd);
    if (!error)
        error = posix_spawn(pid, words[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static bool open_pipe(int *ours, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *ours = ends[0];
    *theirs = ends[1];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

bool shell_job_start(struct shell_job *job, const char *command, const char *directory)
{
    AUTO_CLOSE int output = -1, its_output = -1, status = -1, its_status = -1;
    if (!open_pipe(&output, &its_output) || !open_pipe(&status, &its_status))
        return false;
    const char *words[] = {"/bin/sh", "-c", script, "sh", command, directory, NULL};
    pid_t pid;
    errno = spawn(&pid, (char *const *)words, its_output, its_status);
    if (errno)
        return false;
    *job = (struct shell_job){pid, TAKE(output, -1), TAKE(status, -1)};
    return true;
}

void shell_job_finish(struct shell_job *job, bool ended)
{
    if (!ended)
        kill(-job->group, SIGKILL);
    close(job->output);
    close(job->status);
    *job = (struct shell_job){0, -1, -1};
}
