/* Holds values of every kind while it waits below `rest`, or dies in `weigh` with one argument, or
 * runs in `spin` with two. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, weak))
#else
#define FRAME __attribute__((noipa))
#endif
#define KEEP(variable) ({ __asm__ volatile("" : : "r"(variable) : "memory"); })
#define HOLD(variable) ({ __asm__ volatile("" : "+r"(variable)); })

enum colour {
    RED,
    GREEN = 5,
    BLUE = -2
};
enum access {
    READABLE = 1,
    WRITABLE = 2,
    RUNNABLE = 4
};

struct point {
    int x, y;
};

struct order {
    const char *name;
    struct point corners[2];
    unsigned urgent : 1;
    int level : 5;
    union {
        uint32_t whole;
        float real;
    };
    char code[24];
    struct order *next;
};

struct order last_order = {"last", {{1, 2}, {3, 4}}, 0, 7, {0}, "z", NULL};
int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
__thread int own = 1;
volatile int sink;
int *volatile nowhere;

int rest(void);
FRAME int rest(void)
{
    puts("ready");
    fflush(stdout);
    return getchar();
}

/* The floats are in registers that only the innermost frame has. */
double weigh(double grams, float share);
FRAME double weigh(double grams, float share)
{
    *nowhere = 1;
    return grams * share;
}

double spin(double speed);
FRAME double spin(double speed)
{
    while (!sink)
        continue;
    return speed * 3;
}

/* Its argument is dead at the call, and only its caller's caller knows what it was. */
int forget(long token);
FRAME int forget(long token)
{
    sink = (int)token;
    return rest() + 1;
}

int relay(long seed);
FRAME int relay(long seed)
{
    sink = 0;
    return forget(seed + 1);
}

static inline __attribute__((always_inline)) int doubled(int half)
{
    int whole = 2 * half;
    int result = relay(41);
    KEEP(half);
    KEEP(whole);
    return result;
}

int divide(int count);
FRAME int divide(int count)
{
    struct point split = {count + 1, count * 2};
    HOLD(split.x), HOLD(split.y);
    int result = doubled(count);
    KEEP(split.x), KEEP(split.y);
    return result;
}

int spread(int count);
FRAME int spread(int count)
{
    int sized[count];
    memset(sized, 0, sizeof sized);
    KEEP(sized);
    int result = divide(count);
    KEEP(sized), KEEP(count);
    return result;
}

int serve(struct order *order, const char *text, enum colour colour, bool is_late, int count);
FRAME int serve(struct order *order, const char *text, enum colour colour, bool is_late, int count)
{
    static unsigned visits = 3;
    const int constant = -17;
    enum access rights = count ? READABLE | RUNNABLE : WRITABLE;
    int64_t large = -5000000000 * count;
    char letter = text[0];
    double half = count / 2.0;
    int zeros[40] = {9};
    const wchar_t *wide = L"wide";
    KEEP(zeros), KEEP(&half), KEEP(&large), KEEP(&wide), KEEP(&visits), KEEP(&rights), KEEP(&letter);
    int result = spread(count) + constant;
    KEEP(order), KEEP(text), KEEP(colour), KEEP(is_late), KEEP(count);
    return result;
}

int main(int argc, char **argv)
{
    struct order order = {"first", {{-1, 0}, {7, 8}}, 1, -3, {0x3fc00000}, "ab\"c", &last_order};
    if (argc > 2 && puts("ready") >= 0 && fflush(stdout) == 0)
        return spin(1.5 * argc) > 0;
    if (argc > 1)
        return weigh(2.5 * argc, 0.25F) > 0;
    return serve(&order, "caf\303\251 \033[2J\n\377", BLUE, argv != NULL, argc + 2) + 1;
}
