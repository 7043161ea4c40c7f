/* asserts [abort|fault]. With AS_MUSL, it stands in for the function of a C library that keeps no message. */
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef AS_MUSL
__attribute__((noipa)) void __assert_fail(const char *condition, const char *file, unsigned line, const char *function)
{
    fprintf(stderr, "Assertion failed: %s (%s: %s: %d)\n", condition, file, function, (int)line);
    abort();
}
#endif

static void give_up(int number)
{
    (void)number;
    abort();
}

int main(int argc, char **argv)
{
    if (!argv[1])
        assert(argc == 17);
    if (argv[1][0] == 'f' && signal(SIGSEGV, give_up) != SIG_ERR)
        *(volatile char *)"constant" = 1;
    abort();
}
