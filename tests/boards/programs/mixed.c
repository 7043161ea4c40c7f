/* The same work in a CPU's wide and narrow instruction sets. It exits with 0 only if it was not disturbed, and with an
 * argument it runs into an illegal instruction. */
#ifdef __mips__
#define WIDE __attribute__((noipa, nomips16))
#define NARROW __attribute__((noipa, mips16))
#define ILLEGAL ".word 0x7fffffff"
#else
#define WIDE __attribute__((noipa, target("arm")))
#define NARROW __attribute__((noipa, target("thumb")))
#define ILLEGAL "udf #0"
#endif

volatile unsigned sink;

/* clang-format off */
#define WORK(name) \
    unsigned name(unsigned value) \
    { \
        for (unsigned i = 0; i < 40; i++) { \
            sink = i; \
            switch (i % 8) { \
            case 0: value = value * 3 + 1; break; \
            case 1: value ^= 0x55; break; \
            case 2: value = value > 1000 ? value - 7 : value + 9; break; \
            case 3: value <<= 1; break; \
            case 4: value += sink; break; \
            case 5: value = ~value; break; \
            default: value >>= 1; \
            } \
            for (unsigned bits = value & 15; bits; bits >>= 1) \
                value += bits & 1 ? sink : 2; \
        } \
        return value; \
    }

WIDE WORK(wide_work)
NARROW WORK(narrow_work)

WIDE void illegal(void)
{
    __asm__ volatile(ILLEGAL);
}
/* clang-format on */

int main(int argc, char **argv)
{
    if (argc > 1 && argv[1])
        illegal();
    return wide_work(7) != narrow_work(7);
}
