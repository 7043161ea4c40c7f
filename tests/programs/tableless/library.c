/* Stands for a vendor's library, which is built with no unwind tables or frame pointers and then stripped. */
#include "library.h"

__attribute__((noinline)) static int inner(int (*callback)(int), int value)
{
    volatile int decoys[24];
    for (int i = 0; i < 24; i++)
        decoys[i] = value + i;
    return callback(value) * 3 + decoys[value % 24];
}

__attribute__((noinline)) static int middle(int (*callback)(int), int value)
{
    volatile char *room = __builtin_alloca((unsigned)value * 16U);
    room[0] = 1;
    return inner(callback, value + 1) + room[0];
}

int library_call(int (*callback)(int), int value)
{
    int total = 0;
    for (int i = 0; i < value / 4; i++)
        total += middle(callback, value + i);
    return total + value;
}
