/* Preloaded: once a tracee has been seen to start a thread, a tracer's wait for any tracee finds none. */
#include <stdbool.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

pid_t waitpid(pid_t pid, int *stat_loc, int options)
{
    static bool has_seen_clone;
    if (pid == -1 && options & __WALL && has_seen_clone)
        return 0;
    pid_t found = wait4(pid, stat_loc, options, NULL);
    has_seen_clone |= found > 0 && stat_loc && *stat_loc >> 16 == PTRACE_EVENT_CLONE;
    return found;
}
