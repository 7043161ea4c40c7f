#include "stub/linux/sampler.h"

#include "base/cleanup.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

enum {
    EXIT_CANNOT_EXECUTE = 127,
};

uint64_t sampler_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void sampler_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static _Noreturn void run_when_told(int channel, char *const *command, bool output_to_stderr)
{
    char go;
    if (output_to_stderr)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (read(channel, &go, 1) == 1) {
        execvp(command[0], command);
        send(channel, &(int){errno}, sizeof(int), MSG_NOSIGNAL);
    }
    _exit(EXIT_CANNOT_EXECUTE);
}

bool held_program_start(struct held_program *program, char *const *command, bool output_to_stderr)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    program->pid = fork();
    if (program->pid == 0) {
        close(ours);
        run_when_told(theirs, command, output_to_stderr);
    }
    program->channel = program->pid > 0 ? TAKE(ours, -1) : -1;
    return program->pid > 0;
}

void held_program_release(struct held_program *program, bool run_it)
{
    if (run_it)
        send(program->channel, "", 1, MSG_NOSIGNAL);
    shutdown(program->channel, SHUT_WR);
}

int held_program_failure(struct held_program *program)
{
    AUTO_CLOSE int channel = TAKE(program->channel, -1);
    int error;
    return recv(channel, &error, sizeof error, MSG_DONTWAIT) == sizeof error ? error : 0;
}
