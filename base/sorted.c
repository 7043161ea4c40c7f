#include "base/sorted.h"

#include "base/cleanup.h"

#include <string.h>

enum {
    DIGIT_BITS = 8,
    DIGIT_MASK = (1 << DIGIT_BITS) - 1,
};

static uint64_t key_at(const char *items, size_t item_size, size_t index)
{
    return *(const uint64_t *)(items + index * item_size);
}

static void distribute(const char *from, char *to, size_t count, size_t item_size, unsigned shift)
{
    size_t starts[DIGIT_MASK + 2] = {0};
    for (size_t i = 0; i < count; i++)
        starts[((key_at(from, item_size, i) >> shift) & DIGIT_MASK) + 1]++;
    for (size_t digit = 0; digit < DIGIT_MASK; digit++)
        starts[digit + 1] += starts[digit];
    for (size_t i = 0; i < count; i++) {
        size_t place = starts[(key_at(from, item_size, i) >> shift) & DIGIT_MASK]++;
        memcpy(to + place * item_size, from + i * item_size, item_size);
    }
}

bool sort_by_key(void *items, size_t count, size_t item_size)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        varying |= key_at(items, item_size, i) ^ key_at(items, item_size, 0);
        sorted &= key_at(items, item_size, i - 1) <= key_at(items, item_size, i);
    }
    if (sorted)
        return true;
    AUTO_FREE char *spare = malloc(count * item_size);
    if (!spare)
        return false;
    char *from = items;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) & DIGIT_MASK) {
            char *to = from == spare ? items : spare;
            distribute(from, to, count, item_size, shift);
            from = to;
        }
    }
    if (from == spare)
        memcpy(items, spare, count * item_size);
    return true;
}
