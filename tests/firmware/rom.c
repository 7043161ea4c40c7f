/* A chip's mask ROM: loaded as raw bytes, and entered at the first. */
#include "firmware.h"

FUNCTION static void rom_inner(void (*callback)(void), volatile uint32_t *counts)
{
    for (int i = 0; i < 3; i++) {
        counts[i]++;
        callback();
    }
}

__attribute__((section(".start"))) void reset(void (*callback)(void))
{
    volatile uint32_t counts[20];
    counts[0] = counts[1] = counts[2] = 0;
    rom_inner(callback, counts);
    NO_TAIL_CALL();
}
