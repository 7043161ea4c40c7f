/* fault_handlers HOW: a second thread faults, and its handler does as HOW says. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *how;
static sigjmp_buf recovery;

static bool is(const char *name)
{
    return strcmp(how, name) == 0;
}

static void handler(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (is("raise") || is("raise at once"))
        raise(number);
    else if (is("abort"))
        abort();
    else if (is("kill"))
        for (kill(getpid(), number);;)
            pause();
    else if (is("exit") || is("exit well"))
        _exit(is("exit") ? 9 : 0);
    else if (!is("return"))
        siglongjmp(recovery, 1);
}

__attribute__((noipa)) static void *fault(void *address)
{
    if (!sigsetjmp(recovery, 1))
        *(volatile int *)address = 1;
    if (is("recover and abort"))
        abort();
    exit(9);
}

int main(int argc, char **argv)
{
    how = argv[argc - 1];
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = is("raise at once") ? SA_NODEFER : 0},
              NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, fault, (void *)0x1238);
    return pthread_join(thread, NULL);
}
