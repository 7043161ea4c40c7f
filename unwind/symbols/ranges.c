/* Range lists are read here because libdwarf 20210528 cannot index those of a split unit. */
#include "unwind/symbols/unit.h"

#ifdef HAVE_LIBDWARF
#include "base/cursor.h"

#include <dwarf.h>

static struct cursor section_at(struct debug_info *file, enum debug_section section, uint64_t offset)
{
    struct cursor cursor = cursor_make(debug_info_section(file, section), image_header(file->image)->big_endian);
    cursor_seek(&cursor, offset);
    return cursor;
}

static uint64_t indexed_address(const struct unit *unit, uint64_t index)
{
    unsigned size = unit->header.address_size;
    struct cursor entry = section_at(unit->main_file, DEBUG_ADDR, unit->address_table_start + index * size);
    return cursor_unsigned(&entry, size);
}

/* An index is given as the address that it stands for. */
static enum value_class address_value(const struct unit *unit, struct die die, unsigned attribute, uint64_t *value)
{
    enum value_class class = die_value(die, attribute, value);
    if (class != VALUE_ADDRESS_INDEX)
        return class;
    *value = indexed_address(unit, *value);
    return VALUE_ADDRESS;
}

struct unit unit_describe(struct die root, const struct unit_header *header)
{
    struct unit unit = {.main_file = root.file, .header = *header};
    if (!die_value(root, DW_AT_addr_base, &unit.address_table_start))
        die_value(root, DW_AT_GNU_addr_base, &unit.address_table_start);
    die_value(root, DW_AT_rnglists_base, &unit.range_table_start);
    address_value(&unit, root, DW_AT_low_pc, &unit.base_address);
    return unit;
}

struct unit unit_describe_split(const struct unit *skeleton, struct die skeleton_root)
{
    struct unit unit = *skeleton;
    unsigned list_header_size = unit.header.offset_size == 8 ? 20 : 12;
    unit.range_table_start = unit.header.version >= 5 ? list_header_size : 0;
    die_value(skeleton_root, DW_AT_GNU_ranges_base, &unit.range_table_start);
    return unit;
}

/* A linker leaves the code that it discards at address 0 (or 1, in a list that 0 would end). */
static void add_range(range_array *ranges, uint64_t start, uint64_t end)
{
    if (start > 1 && start < end)
        ARRAY_ADD(ranges, (struct range){start, end});
}

struct list_reader {
    const struct unit *unit;
    struct cursor cursor;
    uint64_t base;
    bool base_is_discarded;
    range_array *ranges;
};

static void set_base(struct list_reader *reader, uint64_t base)
{
    reader->base = base;
    reader->base_is_discarded = base == 0;
}

static void add_relative_range(struct list_reader *reader, uint64_t start, uint64_t end)
{
    if (!reader->base_is_discarded)
        add_range(reader->ranges, reader->base + start, reader->base + end);
}

static bool read_pair(struct list_reader *reader)
{
    unsigned size = reader->unit->header.address_size;
    uint64_t start = cursor_unsigned(&reader->cursor, size);
    uint64_t end = cursor_unsigned(&reader->cursor, size);
    if (start == 0 && end == 0)
        return false;
    if (start == zero_extend(UINT64_MAX, size * 8))
        set_base(reader, end);
    else
        add_relative_range(reader, start, end);
    return true;
}

static uint64_t read_address(struct list_reader *reader, bool is_indexed)
{
    return is_indexed ? indexed_address(reader->unit, cursor_uleb(&reader->cursor))
                      : cursor_unsigned(&reader->cursor, reader->unit->header.address_size);
}

static bool read_entry(struct list_reader *reader)
{
    uint8_t kind = cursor_u8(&reader->cursor);
    uint64_t start;
    switch (kind) {
    case DW_RLE_base_addressx:
    case DW_RLE_base_address:
        set_base(reader, read_address(reader, kind == DW_RLE_base_addressx));
        return true;
    case DW_RLE_startx_endx:
    case DW_RLE_start_end:
        start = read_address(reader, kind == DW_RLE_startx_endx);
        add_range(reader->ranges, start, read_address(reader, kind == DW_RLE_startx_endx));
        return true;
    case DW_RLE_startx_length:
    case DW_RLE_start_length:
        start = read_address(reader, kind == DW_RLE_startx_length);
        add_range(reader->ranges, start, start + cursor_uleb(&reader->cursor));
        return true;
    case DW_RLE_offset_pair:
        start = cursor_uleb(&reader->cursor);
        add_relative_range(reader, start, cursor_uleb(&reader->cursor));
        return true;
    default:
        return false;
    }
}

static struct cursor find_list(const struct unit *unit, struct debug_info *file, enum value_class class, uint64_t value)
{
    uint64_t start = unit->range_table_start;
    if (unit->header.version < 5)
        return section_at(unit->main_file, DEBUG_RANGES, start + value);
    if (class != VALUE_RANGES_INDEX)
        return section_at(file, DEBUG_RNGLISTS, value);
    struct cursor list = section_at(file, DEBUG_RNGLISTS, start + value * unit->header.offset_size);
    cursor_seek(&list, start + cursor_unsigned(&list, unit->header.offset_size));
    return list;
}

bool unit_code_ranges(const struct unit *unit, struct die die, range_array *ranges)
{
    ranges->count = 0;
    uint64_t low, high, list;
    enum value_class class = address_value(unit, die, DW_AT_high_pc, &high);
    if (class && address_value(unit, die, DW_AT_low_pc, &low)) {
        add_range(ranges, low, class == VALUE_ADDRESS ? high : low + high);
        return true;
    }
    if (!(class = die_value(die, DW_AT_ranges, &list)))
        return false;
    struct list_reader reader = {unit, find_list(unit, die.file, class, list), unit->base_address, false, ranges};
    while (unit->header.version >= 5 ? read_entry(&reader) : read_pair(&reader))
        continue;
    return true;
}
#endif
