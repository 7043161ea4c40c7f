/* A handler that lies straight after the vector table, never returns, and that no code calls. */
#include "firmware.h"

extern char main_stack_top[];
volatile uint32_t sink;

void reset(void);
void hard_fault(void);
void unexpected(void);
void note_fault(void);

__attribute__((section(".start"), used)) static void *const vectors[16] = {main_stack_top, reset, unexpected,
                                                                           hard_fault, [4 ... 15] = unexpected};

FUNCTION void hard_fault(void)
{
    volatile uint32_t record[6];
    record[0] = 1;
    note_fault();
    for (;;)
        record[1]++;
}

FUNCTION void note_fault(void)
{
    sink++;
}

FUNCTION void unexpected(void)
{
    for (;;)
        continue;
}

FUNCTION void crash(void)
{
    __asm__ volatile("udf #0");
    sink++;
}

FUNCTION void reset(void)
{
    crash();
    sink++;
}
