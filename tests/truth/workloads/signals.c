/* Handlers that return, nest, run on another stack, and escape from faults, bad calls and abort. */
#include "workload.h"

#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static sigjmp_buf recovery;
static volatile sig_atomic_t handled;

SEPARATE static void note(int signal)
{
    handled += signal != 0;
}

static void plain_handler(int signal)
{
    note(signal);
    ESCAPE(&signal);
}

static void nesting_handler(int signal, siginfo_t *info, void *context)
{
    ESCAPE(context);
    kill(getpid(), SIGUSR1);
    note(signal + info->si_code);
}

/* A stop is kept only the first time at an instruction, so each way to crash has a handler of its own. */
#define ESCAPING_HANDLER(name, code)                             \
    static void name(int signal, siginfo_t *info, void *context) \
    {                                                            \
        ESCAPE(context);                                         \
        note(signal + (info != NULL));                           \
        siglongjmp(recovery, code);                              \
    }
ESCAPING_HANDLER(after_null_call, 1)
ESCAPING_HANDLER(after_wild_call, 2)
ESCAPING_HANDLER(after_fault, 3)
ESCAPING_HANDLER(after_abort, 4)

static void install(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaction(signal, &action, NULL);
}

SEPARATE static int call_address(unsigned long address)
{
    int (*volatile function)(void) = (int (*)(void))address;
    return function() + 1;
}

SEPARATE static int load_first(unsigned long address)
{
    return *(volatile int *)address;
}

SEPARATE static int insist(unsigned long value)
{
    assert(value == 1);
    return handled;
}

SEPARATE static void crash(int (*how)(unsigned long), unsigned long argument, void (*handler)(int, siginfo_t *, void *))
{
    install(SIGSEGV, handler, 0);
    install(SIGABRT, handler, 0);
    if (sigsetjmp(recovery, 1) == 0)
        handled += how(argument);
}

int exercise_signals(void)
{
    static char other_stack[1 << 16];
    signal(SIGUSR1, plain_handler);
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    install(SIGUSR2, nesting_handler, SA_ONSTACK);
    raise(SIGUSR2);
    /* ELFv1 calls through a descriptor, so there these two fault in the caller. */
    crash(call_address, 0, after_null_call);
    crash(call_address, 0x2000, after_wild_call);
    crash(load_first, 0x2000, after_fault);
    close(STDERR_FILENO);
    crash(insist, 0, after_abort);
    return handled != 6;
}
