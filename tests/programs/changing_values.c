/* While `dwell` runs, its number, the text on the heap and its static variable agree. Each round changes all three. */
#include <stdio.h>
#include <stdlib.h>

enum {
    PLACES = 1 << 14,
    PLACE_SIZE = 1024,
};

__attribute__((noipa)) static void spin(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

__attribute__((noipa)) static long dwell(long number, const char *text)
{
    static volatile long latest;
    latest = number;
    spin();
    return number + *text + latest;
}

int main(void)
{
    char *places = calloc(PLACES, PLACE_SIZE);
    puts("ready");
    fflush(stdout);
    for (long number = 0;; number++) {
        char *text = places + number % PLACES * PLACE_SIZE;
        sprintf(text, "%ld", number);
        dwell(number, text);
        *text = '\0';
    }
}
