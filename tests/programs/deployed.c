/* A program, or with LIBRARY its library, whose names and layout depend on BUILD. It answers each line with that
 * number. */
#include <stdio.h>

#ifndef BUILD
#define BUILD 1
#endif
#define JOIN(name, build) name##build
#define NAMED(name, build) JOIN(name, build)

int answer(void);

#ifdef LIBRARY
__attribute__((weak)) void NAMED(library_of_build_, BUILD)(void)
{
    for (int i = 1; i < BUILD; i++)
        puts("this moves what follows");
}

int answer(void)
{
    return BUILD;
}
#else
__attribute__((weak)) void NAMED(program_of_build_, BUILD)(void)
{
    printf("%d\n", answer());
    fflush(stdout);
}

int main(void)
{
    do
        NAMED(program_of_build_, BUILD)();
    while (getchar() != EOF);
    return 0;
}
#endif
