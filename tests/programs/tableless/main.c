/* Does what its argument says, in a callback from library.c. */
#include "library.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <execinfo.h>
#endif

static const char *action = "";
static volatile int sink;

__attribute__((noinline)) static void on_signal(int number)
{
    sink = number;
}

__attribute__((noinline)) static int callback(int value)
{
    if (strcmp(action, "wait") == 0 || strcmp(action, "thread") == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        puts("ready");
        fflush(stdout);
        for (;;)
            pause();
    }
    if (strcmp(action, "abort") == 0)
        abort();
    if (strcmp(action, "signal") == 0)
        raise(SIGUSR1);
    if (strcmp(action, "overrun") == 0) {
        volatile char *block = malloc((size_t)value);
        block[value] = 1;
    }
    for (int i = 0; strcmp(action, "spin") == 0 && i < 300; i++)
        for (int n = 0; n < 1000000; n++)
            sink = n;
#ifdef __GLIBC__
    void *pcs[32];
    if (strcmp(action, "backtrace") == 0)
        printf("%d frames\n", backtrace(pcs, 32));
#endif
    return value + 1;
}

__attribute__((noinline)) static void *outer(void *argument)
{
    int kept = 4711 + sink;
    int result = library_call(callback, 5);
    printf("result %d\n", result + kept);
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    action = argc > 1 ? argv[1] : action;
    signal(SIGUSR1, on_signal);
    if (strcmp(action, "thread") == 0 && pthread_create(&thread, NULL, outer, NULL) == 0)
        pthread_join(thread, NULL);
    outer(NULL);
    return 0;
}
