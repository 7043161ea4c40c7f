/* The shapes of frame and of control flow that compilers make. It needs no C library. */
#include "workload.h"

#include <stdarg.h>

static volatile int sink;

SEPARATE static int leaf(int x)
{
    return x * 3 + sink;
}

SEPARATE static int touch(void *memory)
{
    ESCAPE(memory);
    return *(char *)memory = 1;
}

SEPARATE static int leaf_with_locals(int n)
{
    volatile int table[12];
    for (int i = 0; i < 4; i++)
        table[i * 3] = n + i;
    return table[(n & 3) * 3];
}

SEPARATE static int many_saves(int a)
{
    int b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e), g = leaf(f), h = leaf(g);
    int i = opaque(h), j = opaque(a), k = opaque(b), l = opaque(c), m = opaque(d);
    return leaf(a ^ b) + a + b * c + d * e + f * g + h * i + j * k + l * m;
}

SEPARATE static int shrink_wrapped(int *slot, int n)
{
    if (!slot)
        return -1;
    if (n < 2)
        return *slot + n;
    int first = leaf(n);
    *slot = many_saves(first);
    return first + *slot;
}

SEPARATE static int several_exits(int n)
{
    char note[40];
    int held = touch(note);
    if (n == 0)
        return leaf(held) + 1;
    if (n == 1)
        return leaf_with_locals(held);
    while (n-- > 2)
        if (leaf(n) == 9)
            return held * 7;
    return touch(note + 3) - held;
}

SEPARATE static int with_alloca(int n)
{
    int total = 0;
    for (int i = 1; i < 3; i++)
        total += touch(__builtin_alloca((unsigned)(n * i)));
    return total + leaf(n);
}

SEPARATE static int with_arrays(int n)
{
    int total = leaf(n);
    for (int i = 0; i < 2; i++) {
        char outer[n + i];
        total += touch(outer);
        if (i) {
            long inner[n * 2];
            total += touch(inner);
        }
    }
    return total;
}

SEPARATE static int realigned(int n)
{
    _Alignas(64) char line[96];
    return touch(line) + leaf(n) + n;
}

SEPARATE static int realigned_with_array(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j)
{
    _Alignas(128) char line[130];
    char rest[a];
    return touch(line) + touch(rest) + b + c + d + e + f + g + leaf(h) + i + j;
}

#define FRAME_OF(size)                         \
    SEPARATE static int frame_of_##size(int n) \
    {                                          \
        char room[size];                       \
        return touch(room + n) + leaf(n) + n;  \
    }
FRAME_OF(600)
FRAME_OF(3000)
FRAME_OF(9000)
FRAME_OF(70000)

SEPARATE static int dispatch(int operation, int x)
{
    switch (operation) {
    case 0:
        return leaf(x);
    case 1:
        return x + 11;
    case 2:
        return leaf(x) * leaf(x + 1);
    case 3:
        sink = x;
        /* fall through */
    case 4:
        return several_exits(x & 3) + x;
    case 6:
        return with_alloca(x + 8) - x;
    case 7:
        return x << 4;
    case 8:
        return realigned(x);
    default:
        return 0;
    }
}

SEPARATE static int leaf_switch(int operation, int x)
{
    switch (operation & 7) {
    case 0:
        return x + sink;
    case 1:
        return x * sink;
    case 2:
        return x - 9;
    case 3:
        return sink = x;
    case 4:
        return x ^ sink;
    case 5:
        return x >> 2;
    case 6:
        return ~x;
    default:
        return x | sink;
    }
}

SEPARATE static int threaded(const unsigned char *code)
{
    static const void *const labels[] = {&&end, &&add, &&call, &&twice};
    int value = 1;
    goto *labels[*code++];
add:
    value += *code++;
    goto *labels[*code++];
call:
    value = leaf(value);
    goto *labels[*code++];
twice:
    value *= 2;
    goto *labels[*code++];
end:
    return value;
}

static int is_odd(int n);

SEPARATE static int is_even(int n)
{
    return n == 0 ? leaf(1) : is_odd(n - 1);
}

SEPARATE static int is_odd(int n)
{
    sink = leaf(n) & 1;
    return n == 0 ? 0 : is_even(n - 1);
}

SEPARATE static int tail_through(int (*function)(int), int n)
{
    return function(leaf(n) & 3);
}

SEPARATE static int fibonacci(int n)
{
    return n < 2 ? opaque(n) : fibonacci(n - 1) + fibonacci(n - 2);
}

SEPARATE static void descend(int n)
{
    if (n > 0)
        descend(n - 1);
    sink = n;
}

SEPARATE __attribute__((cold)) static int complain(int n)
{
    return leaf(n) + 2;
}

SEPARATE static int with_cold_part(int n)
{
    int kept = leaf(n);
    if (__builtin_expect(n == 3, 0)) {
        kept += complain(kept);
        kept *= complain(n);
    }
    return kept + leaf(kept);
}

SEPARATE static int sum_arguments(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    int total = 0;
    while (count--)
        total += leaf(va_arg(arguments, int));
    va_end(arguments);
    return total;
}

struct record {
    int fields[9];
};

SEPARATE static struct record make_record(int n)
{
    struct record record = {{n, leaf(n)}};
    return record;
}

SEPARATE static int take_record(int n, struct record record)
{
    return touch(&record) + record.fields[n & 1];
}

#ifdef __i386__
#define POPS_ARGUMENTS __attribute__((stdcall))
#else
#define POPS_ARGUMENTS
#endif

SEPARATE POPS_ARGUMENTS int pops_arguments(int a, int b, int c);
SEPARATE POPS_ARGUMENTS int pops_arguments(int a, int b, int c)
{
    return leaf(a) + b * c;
}

SEPARATE static int call_poppers(int n)
{
    POPS_ARGUMENTS int (*volatile popper)(int, int, int) = pops_arguments;
    struct record (*volatile maker)(int) = make_record;
    return pops_arguments(n, 2, 3) + popper(n, 4, 5) + take_record(n, make_record(n)) + maker(n).fields[1];
}

/* Leaves return addresses behind, where the next function has a buffer that it never fills. */
SEPARATE static int litter(int n)
{
    void *volatile addresses[6];
    for (unsigned i = 0; i < LENGTH(addresses); i++)
        addresses[i] = __builtin_return_address(0);
    return n ? litter(n - 1) + leaf(addresses[0] != 0) : 0;
}

SEPARATE static int over_litter(int n)
{
    char dead[300];
    ESCAPE(dead);
    return leaf_with_locals(n) + many_saves(n);
}

#if __STDC_HOSTED__
#include <setjmp.h>
static jmp_buf escape_point;
#else
#define setjmp __builtin_setjmp
#define longjmp __builtin_longjmp
static void *escape_point[5];
#endif

SEPARATE __attribute__((noreturn)) static void give_up(int n)
{
    sink = several_exits(n);
    longjmp(escape_point, 1);
}

SEPARATE __attribute__((noreturn)) static void fail(int n)
{
    char message[24];
    give_up(touch(message) + leaf(n) % 2);
}

SEPARATE static int checked(int n)
{
    int kept = leaf(n);
    if (n > 1)
        fail(kept);
    return kept + leaf(kept);
}

SEPARATE __attribute__((noreturn)) static void serve_forever(int n)
{
    for (int turn = 0;; turn++)
        sink = checked(turn) + n;
}

SEPARATE static int survive(void)
{
    if (setjmp(escape_point) == 0)
        serve_forever(leaf(1));
    return 0;
}

int exercise_shapes(void)
{
    static const unsigned char code[] = {1, 5, 2, 3, 0};
    int slot = 0;
    int total = shrink_wrapped(opaque(0) ? &slot : 0, 1);
    for (int i = 0; i < opaque(10); i++)
        total += dispatch(i, i) + leaf_switch(i, total);
    for (int i = 0; i < opaque(5); i++)
        total += shrink_wrapped(&slot, i) + several_exits(i) + with_cold_part(i);
    int n = opaque(5);
    total += with_arrays(n) + realigned_with_array(n, n, n, n, n, n, n, n, n, n);
    total += frame_of_600(n) + frame_of_3000(n) + frame_of_9000(n) + frame_of_70000(n);
    total += threaded(code + opaque(0)) + is_even(n) + is_even(n - 1) + tail_through(fibonacci, n) + fibonacci(n);
    descend(n);
    total += sum_arguments(opaque(9), 1, 2, 3, 4, 5, 6, 7, 8, 9) + call_poppers(n);
    total += litter(opaque(3));
    sink = total + over_litter(n);
    sink = 0;
    return survive();
}
