/* What firmware takes from newlib and from libgcc's software arithmetic. */
#include "workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *_sbrk(int size);

void *_sbrk(int size)
{
    static _Alignas(8) char heap[1 << 15];
    static int used;
    used += size;
    return heap + used - size;
}

static int compare(const void *a, const void *b)
{
    return *(const char *)a - *(const char *)b;
}

int exercise_newlib(void)
{
    char *text = malloc(80);
    float ratio = sqrtf((float)opaque(50)) / 3;
    snprintf(text, 80, "%d %-6s %lx %.2f", opaque(-42), "frame", strtoul("777", NULL, 8),
             ratio * strtod("1.5e1", NULL));
    int found = strstr(text, "35.36") != NULL;
    qsort(text, (size_t)opaque(9), 1, compare);
    free(text);
    return !found || 0x123456789abLL / opaque(1000) < 1;
}
