/* Preloaded into a tracer: prints the milliseconds from its first request to stop a thread to its last detach. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double first_stop, last_detach;
static long (*real_syscall)(long number, ...);

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

long syscall(long sysno, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (!real_syscall)
        real_syscall = dlsym(RTLD_NEXT, "syscall");
    if (sysno == SYS_ptrace && words[0] == PTRACE_INTERRUPT && first_stop == 0)
        first_stop = now_ms();
    long result = real_syscall(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (sysno == SYS_ptrace && words[0] == PTRACE_DETACH)
        last_detach = now_ms();
    return result;
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "stopped for %f\n", last_detach - first_stop);
}
