/* A hash table from 64-bit keys to non-zero numbers, which grows inside an arena. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

struct memo_entry {
    uint64_t key;
    uint32_t value;
};

/* Starts as `{.arena = ...}`. */
struct memo {
    struct arena *arena;
    struct memo_entry *entries;
    uint32_t capacity;
    uint32_t count;
    bool full; /* an entry was refused for lack of room */
};

/* Folds one more field into a key. Keys are not checked against their fields, so this has to mix every bit. */
static inline uint64_t memo_mix(uint64_t key, uint64_t field)
{
    key = (key + 1) * UINT64_C(0xbf58476d1ce4e5b9);
    key = ((key ^ key >> 29) + field) * UINT64_C(0x94d049bb133111eb);
    return key ^ key >> 32;
}

static inline struct memo_entry *memo_entry_for(const struct memo *memo, uint64_t key)
{
    uint32_t mask = memo->capacity - 1;
    uint32_t index = hash_u64(key) & mask;
    while (memo->entries[index].value && memo->entries[index].key != key)
        index = (index + 1) & mask;
    return &memo->entries[index];
}

/* 0 if the key is absent. */
static inline uint32_t memo_get(const struct memo *memo, uint64_t key)
{
    return memo->capacity ? memo_entry_for(memo, key)->value : 0;
}

/* Adds or replaces, or sets `full`. */
void memo_put(struct memo *memo, uint64_t key, uint32_t value);
