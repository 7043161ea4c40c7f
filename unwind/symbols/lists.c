#include "unwind/symbols/lists.h"

#ifdef HAVE_LIBDWARF
#include <dwarf.h>

enum {
    ENTRY_HEAD_LIMIT = 48, /* bytes of an entry before its expression */
    GNU_VIEW_PAIR = 9,
};

enum entry_kind {
    ENTRY_END,
    ENTRY_BASE_INDEX,
    ENTRY_INDEX_INDEX,
    ENTRY_INDEX_LENGTH,
    ENTRY_OFFSETS,
    ENTRY_BASE, /* the two kinds of list agree on the numbers up to here */
    ENTRY_START_END,
    ENTRY_START_LENGTH,
    ENTRY_DEFAULT,
    ENTRY_VIEWS,
};

struct list {
    const struct unit *unit;
    struct debug_info *file;
    enum debug_section section;
    uint64_t offset;
    bool is_over;
    uint64_t base;
    bool base_is_discarded;
    struct range range; /* of the latest entry; empty if that stands for no code */
    struct span expression;
};

static bool has_expressions(const struct list *list)
{
    return list->section == DEBUG_LOC || list->section == DEBUG_LOCLISTS;
}

static const struct debug_info *main_file_of(const struct unit *unit)
{
    return unit->file->skeleton ? unit->file->skeleton->file : unit->file;
}

/* A linker leaves the code that it discards at address 0 (or 1, in a list that 0 would end), or at the very top. */
static bool is_discarded(const struct unit *unit, uint64_t address)
{
    return (address <= 1 && !main_file_of(unit)->has_code_at_zero) ||
           address >= zero_extend(UINT64_MAX, unit->address_size * 8) - 1;
}

static struct range code_between(const struct unit *unit, uint64_t start, uint64_t end)
{
    return start <= end && !is_discarded(unit, start) ? (struct range){start, end} : (struct range){0};
}

static void set_base(struct list *list, uint64_t base)
{
    list->base = base;
    list->base_is_discarded = is_discarded(list->unit, base);
}

static void set_relative_range(struct list *list, uint64_t start, uint64_t end)
{
    if (!list->base_is_discarded)
        list->range = code_between(list->unit, list->base + start, list->base + end);
}

/* Each of these two gives whether the entry was one for some code. */
static bool read_pair(struct list *list, struct cursor *entry)
{
    unsigned size = list->unit->address_size;
    uint64_t start = cursor_unsigned(entry, size), end = cursor_unsigned(entry, size);
    bool is_base = start == zero_extend(UINT64_MAX, size * 8);
    list->is_over = start == 0 && end == 0;
    if (is_base)
        set_base(list, end);
    else
        set_relative_range(list, start, end);
    return !is_base && !list->is_over;
}

static uint64_t read_address(const struct list *list, struct cursor *entry, bool is_indexed)
{
    return is_indexed ? unit_indexed_address(list->unit, cursor_uleb(entry))
                      : cursor_unsigned(entry, list->unit->address_size);
}

static enum entry_kind read_kind(const struct list *list, struct cursor *entry)
{
    unsigned code = cursor_u8(entry);
    if (!has_expressions(list))
        return code <= DW_RLE_start_length ? code : ENTRY_END;
    if (code == DW_LLE_default_location || code == GNU_VIEW_PAIR)
        return code == GNU_VIEW_PAIR ? ENTRY_VIEWS : ENTRY_DEFAULT;
    return code < DW_LLE_default_location ? code : code <= DW_LLE_start_length ? code - 1 : ENTRY_END;
}

static bool read_coded(struct list *list, struct cursor *entry)
{
    enum entry_kind kind = read_kind(list, entry);
    bool is_indexed = kind <= ENTRY_INDEX_LENGTH, is_gnu = list->section == DEBUG_LOC;
    uint64_t start;
    switch (kind) {
    case ENTRY_BASE_INDEX:
    case ENTRY_BASE:
        set_base(list, read_address(list, entry, is_indexed));
        return false;
    case ENTRY_INDEX_INDEX:
    case ENTRY_START_END:
        start = read_address(list, entry, is_indexed);
        list->range = code_between(list->unit, start, read_address(list, entry, is_indexed));
        return true;
    case ENTRY_INDEX_LENGTH:
    case ENTRY_START_LENGTH:
        start = read_address(list, entry, is_indexed);
        list->range = code_between(list->unit, start, start + (is_gnu ? cursor_u32(entry) : cursor_uleb(entry)));
        return true;
    case ENTRY_OFFSETS:
    case ENTRY_VIEWS:
        start = cursor_uleb(entry);
        set_relative_range(list, start, cursor_uleb(entry));
        return kind == ENTRY_OFFSETS;
    case ENTRY_DEFAULT:
        list->range = (struct range){0, UINT64_MAX};
        return true;
    default:
        list->is_over = true;
        return false;
    }
}

/* Moves to the next entry that stands for some code. */
static bool list_next(struct list *list)
{
    bool is_coded = list->unit->version >= 5 || (list->section == DEBUG_LOC && list->file->skeleton);
    while (!list->is_over) {
        struct cursor entry = debug_info_bytes(list->file, list->section, list->offset, ENTRY_HEAD_LIMIT);
        list->range = (struct range){0};
        bool is_code = is_coded ? read_coded(list, &entry) : read_pair(list, &entry);
        uint64_t size = 0;
        if (is_code && has_expressions(list))
            size = list->section == DEBUG_LOC ? cursor_u16(&entry) : cursor_uleb(&entry);
        list->offset += entry.offset;
        struct cursor rest = size ? debug_info_bytes(list->file, list->section, list->offset, size) : entry;
        list->expression = cursor_take(&rest, size);
        list->offset += size;
        list->is_over |= entry.failed || rest.failed;
        if (is_code && !list->is_over && list->range.end)
            return true;
    }
    return false;
}

static struct list list_begin(const struct unit *unit, struct attribute attribute, bool of_locations)
{
    struct list list = {unit, unit->file, .offset = attribute.number, .base = unit->base_address};
    uint64_t table = of_locations ? unit->location_table : unit->range_table;
    list.section = unit->version >= 5 ? (of_locations ? DEBUG_LOCLISTS : DEBUG_RNGLISTS)
                                      : (of_locations ? DEBUG_LOC : DEBUG_RANGES);
    if (list.section == DEBUG_RANGES && unit->file->skeleton) {
        list.file = unit->file->skeleton->file;
        list.offset += table;
    } else if (attribute.class == ATTRIBUTE_LIST_INDEX) {
        struct cursor item =
            debug_info_bytes(list.file, list.section, table + attribute.number * unit->offset_size, unit->offset_size);
        list.offset = table + cursor_unsigned(&item, unit->offset_size);
        list.is_over = item.failed;
    }
    return list;
}

/* An entry's first stretch of code is in the list's `range`, which is empty if there is none. */
static bool code_begin(struct die die, struct list *list)
{
    struct attribute high = die_attribute(die, DW_AT_high_pc), other;
    if (high.class && (other = die_attribute(die, DW_AT_low_pc)).class) {
        uint64_t end = high.class == ATTRIBUTE_ADDRESS ? high.number : other.number + high.number;
        *list = (struct list){die.unit, .is_over = true, .range = code_between(die.unit, other.number, end)};
        return true;
    }
    if (!(other = die_attribute(die, DW_AT_ranges)).class)
        return false;
    *list = list_begin(die.unit, other, false);
    if (!list_next(list))
        list->range = (struct range){0};
    return true;
}

bool die_code_ranges(struct die die, range_array *ranges)
{
    struct list list;
    ranges->count = 0;
    if (!code_begin(die, &list))
        return false;
    for (bool has_one = list.range.end; has_one; has_one = list_next(&list))
        if (list.range.start < list.range.end && !ARRAY_ADD(ranges, list.range))
            debug_info_note(die.unit->file, STATUS_NO_MEMORY);
    return true;
}

enum coverage die_coverage(struct die die, uint64_t address)
{
    struct list list;
    if (!code_begin(die, &list))
        return COVERAGE_UNSTATED;
    while (!range_holds(list.range, address))
        if (!list_next(&list))
            return COVERAGE_ELSEWHERE;
    return COVERAGE_HERE;
}

/* Compilers list first the part that a function is entered by. */
bool die_entry_address(struct die function, uint64_t *address)
{
    struct list list;
    if (!code_begin(function, &list) || !list.range.end)
        return false;
    *address = list.range.start;
    return true;
}

struct span die_expression_at(struct die die, unsigned name, uint64_t address, bool is_entry)
{
    struct attribute attribute = die_attribute(die, name);
    if (attribute.class != ATTRIBUTE_NUMBER && attribute.class != ATTRIBUTE_LIST_INDEX)
        return attribute.block;
    struct span otherwise = {0};
    for (struct list list = list_begin(die.unit, attribute, true); list_next(&list);) {
        if (list.range.end == UINT64_MAX)
            otherwise = list.expression;
        else if (range_holds(list.range, address) || (is_entry && list.range.start == address))
            return list.expression;
    }
    return otherwise;
}
#endif
