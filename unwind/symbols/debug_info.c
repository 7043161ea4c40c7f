#include "unwind/symbols/debug_info.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/symbols/die.h"

#include <dwarf.h>
#include <elf.h>
#include <string.h>

enum {
    UNIT_HEADER_LIMIT = 48,
    LENGTH_FIELD_LIMIT = 12,
};

void debug_info_note(const struct debug_info *file, enum status status)
{
    if (*file->trouble == STATUS_OK && status != STATUS_ABSENT)
        *file->trouble = status;
}

/* With -fdebug-types-section, a .dwo file has a section of the same name for each type, before the unit's own. */
void debug_info_open(struct debug_info *file)
{
    static const char *const names[] = {
        [DEBUG_INFO] = "info",   [DEBUG_ABBREV] = "abbrev",     [DEBUG_STR] = "str",
        [DEBUG_ADDR] = "addr",   [DEBUG_LINE_STR] = "line_str", [DEBUG_STR_OFFSETS] = "str_offsets",
        [DEBUG_LINE] = "line",   [DEBUG_RANGES] = "ranges",     [DEBUG_RNGLISTS] = "rnglists",
        [DEBUG_LOC] = "loc",     [DEBUG_LOCLISTS] = "loclists", [DEBUG_ARANGES] = "aranges",
        [DEBUG_TYPES] = "types",
    };
    static const char prefix[] = ".debug_";
    size_t count;
    const struct image_section *sections = image_sections(file->image, &count);
    for (const struct image_section *section = sections; count > 0; count--, section++) {
        if (section->type == SHT_NOBITS || strncmp(section->name, prefix, strlen(prefix)) != 0)
            continue;
        const char *name = section->name + strlen(prefix);
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (strncmp(name, names[i], strlen(names[i])) == 0 &&
                strcmp(name + strlen(names[i]), file->skeleton ? ".dwo" : "") == 0)
                file->sections[i] = section;
    }
}

void debug_info_close(struct debug_info *file)
{
    struct unit *unit;
    for (size_t position = 0; (unit = map_next(&file->units, &position));) {
        unit_close(unit);
        range_index_free(&unit->functions);
        free(unit);
    }
    map_free(&file->units);
    map_free(&file->type_units);
    free(file->unit_starts.items);
}

uint64_t debug_info_size(const struct debug_info *file, enum debug_section section)
{
    struct range part = file->parts[section];
    uint64_t whole = file->sections[section] ? file->sections[section]->size : 0;
    return part.end ? MIN(part.end, whole) - MIN(part.start, whole) : whole;
}

struct cursor debug_info_bytes(struct debug_info *file, enum debug_section section, uint64_t offset, uint64_t size)
{
    uint64_t limit = debug_info_size(file, section), start = file->parts[section].start + offset;
    if (offset >= limit)
        return (struct cursor){.failed = true};
    size = MIN(size, limit - offset);
    const struct file_copy *copy;
    enum status status = image_section_copy(file->image, file->sections[section], start + MAX(size, 1), &copy);
    struct span bytes = status == STATUS_OK ? file_copy_get(copy, start, size) : (struct span){0};
    if (bytes.size == 0) {
        debug_info_note(file, status == STATUS_OK ? STATUS_UNREADABLE : status);
        return (struct cursor){.failed = true};
    }
    bytes.size = (size_t)MIN(bytes.size, limit - offset);
    return cursor_make(bytes, debug_info_is_big_endian(file));
}

/* Reads an initial length, and gives the size of all that it heads. */
static uint64_t read_length(struct cursor *cursor, unsigned *offset_size)
{
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = cursor_u64(cursor);
    return MIN(length, UINT64_MAX / 2) + cursor->offset;
}

struct span debug_info_table(struct debug_info *file, enum debug_section section, uint64_t offset)
{
    struct cursor cursor = debug_info_bytes(file, section, offset, LENGTH_FIELD_LIMIT);
    uint64_t size = read_length(&cursor, &(unsigned){0});
    if (!cursor.failed)
        cursor = debug_info_bytes(file, section, offset, size);
    return cursor_take(&cursor, size);
}

struct file_copy debug_info_strings(struct debug_info *file, enum debug_section section)
{
    const struct file_copy *copy;
    enum status status = image_section_copy(file->image, file->sections[section], UINT64_MAX, &copy);
    debug_info_note(file, status);
    return status == STATUS_OK ? *copy : (struct file_copy){0};
}

static bool read_header(struct unit *unit, uint64_t start)
{
    struct cursor header = debug_info_bytes(unit->file, unit->section, start, UNIT_HEADER_LIMIT);
    unit->extent = (struct range){start, start + read_length(&header, &unit->offset_size)};
    unit->version = cursor_u16(&header);
    unit->type = unit->version >= 5 ? cursor_u8(&header) : unit->section == DEBUG_TYPES ? DW_UT_type : DW_UT_compile;
    if (unit->version >= 5)
        unit->address_size = cursor_u8(&header);
    unit->abbreviations = cursor_unsigned(&header, unit->offset_size);
    if (unit->version < 5)
        unit->address_size = cursor_u8(&header);
    if (unit->type != DW_UT_compile && unit->type != DW_UT_partial)
        unit->id = cursor_u64(&header);
    if (unit->type == DW_UT_type || unit->type == DW_UT_split_type)
        unit->type_offset = start + cursor_unsigned(&header, unit->offset_size);
    unit->root = start + header.offset;
    return !header.failed && unit->version >= 2 && unit->version <= 5 && unit->address_size >= 1 &&
           unit->address_size <= 8 && unit->root <= unit->extent.end &&
           unit->extent.end <= debug_info_size(unit->file, unit->section);
}

static struct unit *unit_in(struct debug_info *file, enum debug_section section, uint64_t start)
{
    uint64_t key = 2 * start + (section == DEBUG_TYPES);
    struct unit *unit = map_get(&file->units, key);
    if (unit || start == debug_info_size(file, section))
        return unit;
    struct unit found = {.file = file, .section = section};
    if (!read_header(&found, start)) {
        debug_info_note(file, STATUS_CORRUPT);
        return NULL;
    }
    if ((unit = malloc(sizeof *unit)) && map_put(&file->units, key, unit)) {
        *unit = found;
        return unit;
    }
    free(unit);
    debug_info_note(file, STATUS_NO_MEMORY);
    return NULL;
}

struct unit *debug_info_unit_starting(struct debug_info *file, uint64_t offset)
{
    return unit_in(file, DEBUG_INFO, offset);
}

struct unit *debug_info_unit_holding(struct debug_info *file, uint64_t offset)
{
    size_t before = ARRAY_COUNT_UP_TO(&file->unit_starts, offset);
    struct unit *unit = debug_info_unit_starting(file, before ? file->unit_starts.items[before - 1] : 0);
    while (unit && unit->extent.end <= offset)
        if ((unit = debug_info_unit_starting(file, unit->extent.end)) && before == file->unit_starts.count &&
            ARRAY_ADD(&file->unit_starts, unit->extent.start))
            before++;
    return unit;
}

static void list_type_units(struct debug_info *file, enum debug_section section)
{
    for (struct unit *unit = unit_in(file, section, 0); unit; unit = unit_in(file, section, unit->extent.end))
        if (unit->type_offset && !map_put(&file->type_units, unit->id, unit))
            debug_info_note(file, STATUS_NO_MEMORY);
}

struct unit *debug_info_type_unit(struct debug_info *file, uint64_t signature)
{
    if (!TAKE(file->has_listed_types, true)) {
        list_type_units(file, DEBUG_INFO);
        list_type_units(file, DEBUG_TYPES);
    }
    return map_get(&file->type_units, signature);
}
#endif
