/* Faults in one of several ways, under calls that a trace must show. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline, weak))

static volatile int depth;

KEEP int fault(void)
{
    return *(volatile int *)(long)(0x40 + depth);
}

KEEP void handler(int signal_number)
{
    depth += fault() + signal_number;
}

KEEP int compare(const void *a, const void *b)
{
    return fault() + (a < b);
}

KEEP int mishap(const char *kind)
{
    int (*volatile nothing)(void) = NULL;
    int items[] = {2, 1};
    signal(SIGUSR1, handler);
    if (strcmp(kind, "handler") == 0)
        raise(SIGUSR1);
    if (strcmp(kind, "library") == 0)
        qsort(items, 2, sizeof *items, compare);
    return nothing() + items[0];
}

KEEP int caller(const char *kind)
{
    return mishap(kind) + depth;
}

int main(int argc, char **argv)
{
    return caller(argv[argc - 1]) + depth;
}
