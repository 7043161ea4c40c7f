/* .debug_info through libdwarf, whose versions (20210528 to 2.x) differ only inside debug_info.c. Nothing here reports
 * an error: what cannot be read is absent, and sets its file's `status`. */
#pragma once

#include "unwind/elf/image.h"

struct Dwarf_Debug_s;
struct Dwarf_Die_s;
struct Dwarf_Error_s;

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
    DEBUG_SECTION_COUNT,
};

struct debug_info {
    struct image *image; /* not owned */
    bool is_split;       /* a .dwo or .dwp */
    struct debug_info *supplement;
    struct range parts[DEBUG_SECTION_COUNT]; /* where not empty, all that is used of a section */

    enum status status; /* the first trouble met */
    struct Dwarf_Debug_s *handle;
    struct Dwarf_Error_s *error;
    void *access;
    struct span sections[DEBUG_SECTION_COUNT];
};

/* A debugging information entry. `handle` is NULL for none. */
struct die {
    struct debug_info *file;
    struct Dwarf_Die_s *handle;
};

struct unit_header {
    unsigned version;
    unsigned address_size;
    unsigned offset_size;
    uint64_t split_id; /* from a DWARF 5 header; else 0 */
};

/* Set the first four members, and zero the rest. The structure must not move until it is closed. */
MUST_CHECK bool debug_info_open(struct debug_info *file);
void debug_info_close(struct debug_info *file);

/* Stops libdwarf tracking its allocations, which is much of its time. This holds for the whole process. */
void debug_info_skip_bookkeeping(void);

/* Empty if the file has none. */
struct span debug_info_section(struct debug_info *file, enum debug_section section);

/* The root of each unit in turn. */
struct die debug_info_next_unit(struct debug_info *file, struct unit_header *header);

struct die debug_info_die_at(struct debug_info *file, uint64_t offset);

void die_release(struct die *die);
#define AUTO_DIE __attribute__((cleanup(die_release)))

struct die die_first_child(struct die parent);

/* Replaces `die` with its next sibling, or with none. */
void die_advance(struct die *die);
struct die die_unit_root(struct die die);
unsigned die_tag(struct die die);
uint64_t die_offset(struct die die);

enum value_class {
    VALUE_ABSENT,
    VALUE_NUMBER, /* a constant, a flag, or an offset into another section */
    VALUE_ADDRESS,
    VALUE_ADDRESS_INDEX,
    VALUE_RANGES_INDEX,
};

/* Indexes are left to the caller, since a split unit's are into its skeleton's tables. */
enum value_class die_value(struct die die, unsigned attribute, uint64_t *value);

/* These follow references into the supplement. A string lives as long as the file is open; NULL if absent. */
const char *die_string(struct die die, unsigned attribute);
struct die die_reference(struct die die, unsigned attribute);
