/* Frames of several shapes, to be compiled with each kind of table. */
#include <alloca.h>
#include <stdio.h>
#include <string.h>

__attribute__((noinline)) static int realigned(int count)
{
    _Alignas(64) char line[64];
    char *extra = alloca((size_t)count + 8);
    snprintf(line, sizeof line, "%d", count);
    memcpy(extra, line, 8);
    return puts(extra);
}

__attribute__((noinline)) static int early_exits(int count, char **words)
{
    if (count < 2)
        return 0;
    for (int i = 1; i < count; i++)
        if (realigned((int)strlen(words[i])) < 0)
            return -1;
    return fflush(stdout);
}

int main(int argc, char **argv)
{
    return early_exits(argc, argv) != 0;
}
