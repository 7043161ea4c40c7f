/* Firmware whose first function may lie at address 0, where the linker also leaves the two that it discards. */
volatile int sink;
void unused_long(void), unused_twin(void), first(void), second(void), reset(void);

void unused_long(void)
{
    for (int i = 0; i < 9; i++)
        sink = sink * sink + sink / (sink + i) + sink % (sink - i) + sink * sink * sink;
}

void unused_twin(void)
{
    sink = 5, sink = 6;
}

static inline __attribute__((always_inline)) void poke(void)
{
    sink = 1, sink = 2; /* line of poke */
}

__attribute__((noinline)) void first(void)
{
    poke(); /* line of first */
}

__attribute__((noinline)) void second(void)
{
    sink = 3, sink = 4; /* line of second */
}

void reset(void)
{
    for (;;)
        first(), second();
}
