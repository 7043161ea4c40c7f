/* A file's DWARF sections, and the units in them. Only what is asked for is fetched or decompressed. Nothing here
 * reports an error: what cannot be read is absent, and sets the file's `trouble`. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/map.h"
#include "unwind/elf/image.h"
#include "unwind/symbols/range_index.h"

enum debug_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_LINE_STR,
    DEBUG_ADDR,
    DEBUG_LINE, /* libdwarf is not shown those from here on */
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LOC,
    DEBUG_LOCLISTS,
    DEBUG_ARANGES,
    DEBUG_TYPES,
    DEBUG_SECTION_COUNT,
};

struct debug_info {
    struct image *image;
    enum status *trouble; /* the first that was met */
    struct debug_info *supplement;
    struct unit *skeleton;                   /* of a .dwo or .dwp */
    bool has_code_at_zero;                   /* where a linker also leaves the code that it discards */
    struct range parts[DEBUG_SECTION_COUNT]; /* where not empty, all that is used of a section */

    const struct image_section *sections[DEBUG_SECTION_COUNT];
    struct map units;            /* by where they start */
    ARRAY(uint64_t) unit_starts; /* in .debug_info, as far as it has been scanned */
    struct map type_units;       /* by signature */
    bool has_listed_types;
};

struct unit {
    struct debug_info *file;
    enum debug_section section;
    struct range extent;
    unsigned version;
    unsigned type; /* DW_UT_ */
    unsigned address_size;
    unsigned offset_size;
    uint64_t abbreviations;
    uint64_t id;          /* of a split unit and its skeleton, or a type's signature */
    uint64_t root;        /* this and the next are from the start of the section */
    uint64_t type_offset; /* in a type unit */

    /* die.c sets these as it opens the unit. */
    struct unit_reader *reader;
    bool was_opened;
    uint64_t base_address;
    uint64_t address_table;
    uint64_t string_table;
    uint64_t range_table; /* DWARF 5: its table of offsets. Before: what is added to a split unit's offsets */
    uint64_t location_table;

    /* module_dwarf.c sets these. */
    struct unit *body; /* where its entries are, if that is a split unit */
    bool sought_body;
    struct range_index functions;
    unsigned search_depth;
};

/* Set the first members, and zero the rest. The structure must not move until it is closed. */
void debug_info_open(struct debug_info *file);
void debug_info_close(struct debug_info *file);

void debug_info_note(const struct debug_info *file, enum status status);
uint64_t debug_info_size(const struct debug_info *file, enum debug_section section);

/* A cursor at `offset`, with at least `size` bytes before it or all that the section has. */
struct cursor debug_info_bytes(struct debug_info *file, enum debug_section section, uint64_t offset, uint64_t size);

/* A table that starts with its length, whole and with that length. */
struct span debug_info_table(struct debug_info *file, enum debug_section section, uint64_t offset);

/* A section of strings, which is empty if the file has none. */
struct file_copy debug_info_strings(struct debug_info *file, enum debug_section section);

/* Each gives NULL if there is no such unit. A unit lives as long as its file. */
struct unit *debug_info_unit_starting(struct debug_info *file, uint64_t offset);
struct unit *debug_info_unit_holding(struct debug_info *file, uint64_t offset);
struct unit *debug_info_type_unit(struct debug_info *file, uint64_t signature);

/* Declares `unit` and runs it over those of .debug_info. */
#define FOR_EACH_UNIT(unit, file)                                     \
    for (struct unit *unit = debug_info_unit_starting(file, 0); unit; \
         unit = debug_info_unit_starting(file, unit->extent.end))

static inline bool debug_info_is_big_endian(const struct debug_info *file)
{
    return image_header(file->image)->big_endian;
}
