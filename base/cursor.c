#include "base/cursor.h"

#include <string.h>

void cursor_seek(struct cursor *cursor, uint64_t offset)
{
    if (offset > cursor->size)
        cursor->failed = true;
    else
        cursor->offset = (size_t)offset;
}

/* Assemblers pad LEB128 numbers, so bits past the 64th are dropped rather than refused. */
static uint64_t read_leb(struct cursor *cursor, unsigned *bits)
{
    uint64_t value = 0;
    uint8_t byte;
    *bits = 0;
    do {
        byte = cursor_u8(cursor);
        if (*bits < 64)
            value |= (uint64_t)(byte & 0x7f) << *bits;
        *bits = MIN(*bits + 7, 64U);
    } while (byte & 0x80);
    return cursor->failed ? 0 : value;
}

uint64_t cursor_uleb(struct cursor *cursor)
{
    unsigned bits;
    return read_leb(cursor, &bits);
}

int64_t cursor_sleb(struct cursor *cursor)
{
    unsigned bits;
    uint64_t value = read_leb(cursor, &bits);
    return sign_extend(value, bits);
}

const char *cursor_string(struct cursor *cursor)
{
    size_t left = cursor_left(cursor);
    size_t length = left ? strnlen((const char *)cursor->data + cursor->offset, left) : 0;
    struct span bytes = cursor_take(cursor, length + 1);
    return bytes.data ? (const char *)bytes.data : "";
}
