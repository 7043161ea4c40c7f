/* Motorola S-records. A line is a type, a count, an address whose size the type gives, and the data. */
#include "base/cursor.h"
#include "target/dump/records.h"

static bool parse(const char *line, struct span bytes, struct record *record)
{
    static const uint8_t address_sizes[] = {2, 2, 3, 4, 0, 2, 3, 4, 3, 2};
    unsigned type = (unsigned)(line[1] - '0');
    struct cursor cursor = cursor_make(bytes, true);
    if (type >= COUNT_OF(address_sizes) || !address_sizes[type] || cursor_u8(&cursor) != bytes.size)
        return false;
    record->address = cursor_unsigned(&cursor, address_sizes[type]);
    if (type >= 1 && type <= 3)
        record->data = cursor_take(&cursor, cursor_left(&cursor));
    record->is_last = type >= 7;
    return !cursor.failed;
}

/* Tools that know no entry point leave the last record out. */
const struct record_format s_record_format = {"S-records", 'S', 1, 0xff, false, parse};
