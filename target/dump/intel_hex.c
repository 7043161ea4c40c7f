/* Intel HEX. A line is a count, a 16-bit address, a type and the data. */
#include "base/cursor.h"
#include "target/dump/records.h"

enum {
    TYPE_DATA,
    TYPE_END,
    TYPE_SEGMENT_BASE,
    TYPE_SEGMENT_ENTRY,
    TYPE_LINEAR_BASE,
    TYPE_LINEAR_ENTRY,
};

static bool parse(const char *line, struct span bytes, struct record *record)
{
    (void)line;
    struct cursor cursor = cursor_make(bytes, true);
    size_t size = cursor_u8(&cursor);
    uint64_t offset = cursor_u16(&cursor);
    unsigned type = cursor_u8(&cursor);
    record->sets_base = type == TYPE_SEGMENT_BASE || type == TYPE_LINEAR_BASE;
    if (cursor.failed || cursor_left(&cursor) != size || type > TYPE_LINEAR_ENTRY || (record->sets_base && size != 2))
        return false;
    if (record->sets_base)
        record->base = (uint64_t)cursor_u16(&cursor) << (type == TYPE_LINEAR_BASE ? 16 : 4);
    if (type == TYPE_DATA)
        record->data = cursor_take(&cursor, size);
    record->address = record->base + offset;
    record->is_last = type == TYPE_END;
    return true;
}

const struct record_format intel_hex_format = {"Intel HEX", ':', 0, 0, true, parse};
