#include "target/observe/held_program.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <sys/socket.h>

static _Noreturn void run_when_told(int channel, char *const *command, unsigned streams)
{
    char go;
    if (streams & HELD_OUTPUT_TO_STDERR)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (streams & HELD_NO_INPUT)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    if (read(channel, &go, 1) == 1) {
        execvp(command[0], command);
        send(channel, &(int){errno}, sizeof(int), MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_FOUND);
}

bool held_program_start(struct held_program *program, char *const *command, unsigned streams)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    program->pid = fork();
    if (program->pid == 0) {
        close(ours);
        run_when_told(theirs, command, streams);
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

int held_program_finish(struct held_program *program)
{
    AUTO_CLOSE int channel = TAKE(program->channel, -1);
    int error;
    return recv(channel, &error, sizeof error, MSG_DONTWAIT) == sizeof error ? error : 0;
}
