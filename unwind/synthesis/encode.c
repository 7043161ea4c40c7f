#include "unwind/synthesis/encode.h"

#include "base/cursor.h"

void encode_integer(struct buffer *out, uint64_t value, size_t size, bool big_endian)
{
    char *bytes = buffer_extend(out, size);
    if (bytes)
        bytes_store(bytes, size, big_endian, value);
}

void encode_uleb(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_char(out, (char)(value | 0x80));
    buffer_add_char(out, (char)value);
}

void encode_sleb(struct buffer *out, int64_t value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        buffer_add_char(out, (char)(value | 0x80));
    buffer_add_char(out, (char)(value & 0x7f));
}

void encode_padding(struct buffer *out, size_t alignment)
{
    while (out->size % alignment && !out->failed)
        buffer_add_char(out, 0);
}

void encode_patch(struct buffer *out, size_t offset, uint64_t value, size_t size, bool big_endian)
{
    if (!out->failed)
        bytes_store(out->data + offset, size, big_endian, value);
}
