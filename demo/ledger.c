/* Stands for a vendor's library: it is built with no unwind tables or frame pointers, and stripped. */
#include "ledger.h"

__attribute__((noinline)) static int sum_page(const char *entries, size_t count, size_t size,
                                              int (*value_of)(const void *entry))
{
    int total = 0;
    for (size_t i = 0; i < count; i++)
        total += value_of(entries + i * size);
    return total;
}

int ledger_sum(const void *entries, size_t count, size_t size, int (*value_of)(const void *entry))
{
    size_t half = count / 2;
    return sum_page(entries, half, size, value_of) +
           sum_page((const char *)entries + half * size, count - half, size, value_of);
}
