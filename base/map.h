/* A hash table from 64-bit keys to non-null pointers. It starts zeroed and does not own its values. */
#pragma once

#include "base/common.h"

struct map_entry {
    uint64_t key;
    void *value; /* NULL in a free entry */
};

struct map {
    struct map_entry *entries;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* Spreads a key over the low 32 bits. */
static inline uint32_t hash_u64(uint64_t key)
{
    return (uint32_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* A key for some bytes, going on from `key`, which is 0 at first. */
static inline uint64_t hash_bytes(uint64_t key, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        key = (key ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3) + 1;
    return key;
}

void *map_get(const struct map *map, uint64_t key);

/* Adds or replaces; false when out of memory. */
MUST_CHECK bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* The next value in no particular order, or NULL. Start `position` at 0, and do not change the map meanwhile. */
void *map_next(const struct map *map, size_t *position);
void map_free(struct map *map);
