/* Arrays of structures whose first member is a uint64_t key, usually an address. */
#pragma once

#include "base/common.h"

/* Stable, and linear in `count`: a large program has 100,000 symbols. False when out of memory. */
MUST_CHECK bool sort_by_key(void *items, size_t count, size_t item_size);

/* How many items of a sorted array have a key at or below `key`. */
static inline size_t count_up_to_key(const void *items, size_t count, size_t item_size, uint64_t key)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)((const char *)items + middle * item_size) <= key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define ARRAY_SORT(array) sort_by_key((array)->items, (array)->count, sizeof *(array)->items)
#define ARRAY_COUNT_UP_TO(array, key) count_up_to_key((array)->items, (array)->count, sizeof *(array)->items, key)
