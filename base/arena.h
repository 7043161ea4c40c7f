/* A bump allocator over memory that the caller owns. It is async-signal-safe. To release, restore `used`. */
#pragma once

#include "base/common.h"

struct arena {
    uint8_t *memory; /* aligned to 16 */
    size_t size;
    size_t used;
};

/* Uninitialised room for `count` items, or NULL when the arena is full. */
static inline void *arena_take(struct arena *arena, size_t count, size_t item_size)
{
    size_t start = (arena->used + 15) & ~(size_t)15;
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || start > arena->size || size > arena->size - start)
        return NULL;
    arena->used = start + size;
    return arena->memory + start;
}

#define ARENA_NEW(arena, type, count) ((type *)arena_take(arena, count, sizeof(type)))
