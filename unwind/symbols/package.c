#include "unwind/symbols/package.h"

#include "base/cursor.h"

static const char index_name[] = ".debug_cu_index";

bool image_is_package(const struct image *image)
{
    return image_section_named(image, index_name);
}

/* DEBUG_SECTION_COUNT for a column that lookups do not use. GNU's version 2 has other sections from 7 up. */
static enum debug_section section_of_column(uint32_t column, bool is_standard)
{
    switch (column) {
    case 1:
        return DEBUG_INFO;
    case 3:
        return DEBUG_ABBREV;
    case 5:
        return is_standard ? DEBUG_LOCLISTS : DEBUG_LOC;
    case 6:
        return DEBUG_STR_OFFSETS;
    case 8:
        return is_standard ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
    default:
        return DEBUG_SECTION_COUNT;
    }
}

static uint64_t item_at(struct span table, bool big_endian, uint64_t index, unsigned size)
{
    struct cursor cursor = cursor_make(table, big_endian);
    cursor_seek(&cursor, index * size);
    return cursor_unsigned(&cursor, size);
}

/* The unit's row, counted from 1; or 0. */
static uint64_t find_row(struct span ids, struct span rows, bool big_endian, uint64_t id)
{
    uint64_t slots = ids.size / sizeof id;
    uint64_t step = (id >> 32 & (slots - 1)) | 1;
    for (uint64_t probe = 0; probe < slots; probe++) {
        uint64_t slot = (id + probe * step) & (slots - 1);
        uint64_t row = item_at(rows, big_endian, slot, 4);
        if (row == 0 || item_at(ids, big_endian, slot, sizeof id) == id)
            return row;
    }
    return 0;
}

bool package_select_unit(struct debug_info *file, uint64_t id)
{
    struct span bytes;
    if (image_section_bytes(file->image, image_section_named(file->image, index_name), &bytes) != STATUS_OK)
        return false;
    bool big_endian = image_header(file->image)->big_endian;
    struct cursor index = cursor_make(bytes, big_endian);
    bool is_standard = cursor_u32(&index) != 2;
    uint64_t column_count = cursor_u32(&index);
    uint64_t unit_count = cursor_u32(&index);
    uint64_t slot_count = cursor_u32(&index);
    struct span ids = cursor_take(&index, slot_count * sizeof id);
    struct span rows = cursor_take(&index, slot_count * 4);
    struct span columns = cursor_take(&index, column_count * 4);
    struct span offsets = cursor_take(&index, unit_count * columns.size);
    struct span sizes = cursor_take(&index, offsets.size);
    uint64_t row = index.failed ? 0 : find_row(ids, rows, big_endian, id);
    if (row == 0 || row > unit_count)
        return false;

    for (uint64_t column = 0; column < column_count; column++) {
        enum debug_section section = section_of_column((uint32_t)item_at(columns, big_endian, column, 4), is_standard);
        uint64_t cell = (row - 1) * column_count + column;
        uint64_t start = item_at(offsets, big_endian, cell, 4);
        if (section != DEBUG_SECTION_COUNT)
            file->parts[section] = (struct range){start, start + item_at(sizes, big_endian, cell, 4)};
    }
    return true;
}
