/* The one parser of foreign bytes. A read past the end gives zero and sets `failed`, which stays set. */
#pragma once

#include "base/common.h"

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t offset;
    bool big_endian;
    bool failed;
};

/* Integers of 1 to 8 bytes in either byte order, with no alignment needed. */
static inline uint64_t bytes_load(const void *bytes, size_t size, bool big_endian)
{
    const uint8_t *byte = bytes;
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | byte[big_endian ? i : size - 1 - i];
    return value;
}

static inline void bytes_store(void *bytes, size_t size, bool big_endian, uint64_t value)
{
    uint8_t *byte = bytes;
    for (size_t i = 0; i < size; i++, value >>= 8)
        byte[big_endian ? size - 1 - i : i] = (uint8_t)value;
}

static inline struct cursor cursor_make(struct span bytes, bool big_endian)
{
    return (struct cursor){.data = bytes.data, .size = bytes.size, .big_endian = big_endian};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->failed ? 0 : cursor->size - cursor->offset;
}

/* The next `size` bytes, or an empty span. */
static inline struct span cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor))
        cursor->failed = true;
    if (cursor->failed || size == 0)
        return (struct span){0};
    struct span taken = {cursor->data + cursor->offset, (size_t)size};
    cursor->offset += (size_t)size;
    return taken;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    struct span bytes = cursor_take(cursor, size);
    return bytes_load(bytes.data, bytes.size, cursor->big_endian);
}

/* `size` is 1 to 8. */
static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_unsigned(cursor, size), (unsigned)size * 8);
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_unsigned(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_unsigned(cursor, 8);
}

void cursor_seek(struct cursor *cursor, uint64_t offset);
uint64_t cursor_uleb(struct cursor *cursor);
int64_t cursor_sleb(struct cursor *cursor);

/* A NUL-terminated string inside the bytes, or "" on failure. */
const char *cursor_string(struct cursor *cursor);
