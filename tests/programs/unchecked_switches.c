/* Functions with frames of different sizes, whose jump tables lie end to end and have no range check. */
#include <stdio.h>

#define CASE(n)                                                           \
    case n:                                                               \
        total += snprintf(text, sizeof text, "%d %d", total * (n), kind); \
        total ^= puts(text + (n));                                        \
        break;

#define SWITCHER(size)                                                                                             \
    static int switch_##size(const int *kinds)                                                                     \
    {                                                                                                              \
        char text[size];                                                                                           \
        int total = 0;                                                                                             \
        for (int kind; (kind = *kinds++) != total;) {                                                              \
            switch (kind) {                                                                                        \
                CASE(0)                                                                                            \
                CASE(1)                                                                                            \
                CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) default : __builtin_unreachable(); \
            }                                                                                                      \
        }                                                                                                          \
        return total;                                                                                              \
    }

SWITCHER(32)
SWITCHER(64)
SWITCHER(96)
SWITCHER(128)
SWITCHER(160)
SWITCHER(192)
SWITCHER(224)
SWITCHER(256)

int (*switchers[])(const int *) = {switch_32,  switch_64,  switch_96,  switch_128,
                                   switch_160, switch_192, switch_224, switch_256};

int main(int count, char **arguments)
{
    (void)arguments;
    return switchers[count % 8](&(int){0});
}
