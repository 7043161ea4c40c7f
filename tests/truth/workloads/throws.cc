// An exception that lands after a call through a pointer, which could have led anywhere.
#include "workload.h"

[[gnu::noinline]] static int refuse(int value)
{
    throw value;
}

static int (*volatile chosen)(int) = refuse;

extern "C" int exercise_containers(void)
{
    try {
        return chosen(1);
    } catch (int value) {
        return value != 1;
    }
}
