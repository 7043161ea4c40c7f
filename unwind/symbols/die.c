/* libdwarf is shown one unit at a time. Given a whole section, it would read every unit before the one that is wanted.
 */
#include "unwind/symbols/die.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/attributes.h"

#include <dwarf.h>
#include <elf.h>
#include <libdwarf.h>

#ifdef DW_LIBDWARF_VERSION_MAJOR
typedef Dwarf_Obj_Access_Interface_a access_interface;
typedef Dwarf_Obj_Access_Methods_a access_methods;
typedef Dwarf_Obj_Access_Section_a access_section;
typedef Dwarf_Unsigned section_index;
typedef Dwarf_Small byte_order;
#define SECTION_MEMBER(name) as_##name
#define METHOD(name) om_##name
#define ORDER_BIG DW_END_big
#define ORDER_LITTLE DW_END_little
#define FINISH(handle) dwarf_object_finish(handle)
#else
typedef Dwarf_Obj_Access_Interface access_interface;
typedef Dwarf_Obj_Access_Methods access_methods;
typedef Dwarf_Obj_Access_Section access_section;
typedef Dwarf_Half section_index;
typedef Dwarf_Endianness byte_order;
#define SECTION_MEMBER(name) name
#define METHOD(name) name
#define ORDER_BIG DW_OBJECT_MSB
#define ORDER_LITTLE DW_OBJECT_LSB
#define FINISH(handle) dwarf_object_finish(handle, &(Dwarf_Error){NULL})
#endif

enum {
    ROOT_SIZE_LIMIT = 8 << 10, /* of a unit, what is fetched while only its root is wanted */
    USUAL_ABBREVIATIONS_SIZE = 4 << 10,
};

struct unit_reader {
    access_interface interface;
    struct unit *unit;
    Dwarf_Debug handle;
    Dwarf_Error error;
    struct span bytes; /* of the unit */
    bool has_all_bytes;
    size_t count;
    struct shown_section {
        enum debug_section section;
        const char *name;
        struct span bytes;   /* with no data, until libdwarf asks for the section */
    } shown[1 + DEBUG_LINE]; /* the first is the null section */
};

static int get_section_info(void *object, section_index index, access_section *out, int *error)
{
    (void)error;
    const struct unit_reader *reader = object;
    if (index >= reader->count)
        return DW_DLV_NO_ENTRY;
    *out = (access_section){.SECTION_MEMBER(name) = reader->shown[index].name,
                            .SECTION_MEMBER(type) = SHT_PROGBITS,
                            .SECTION_MEMBER(size) = reader->shown[index].bytes.size};
    return DW_DLV_OK;
}

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error)
{
    struct unit_reader *reader = object;
    if (index == 0 || index >= reader->count)
        return DW_DLV_NO_ENTRY;
    struct shown_section *shown = &reader->shown[index];
    if (!shown->bytes.data)
        shown->bytes.data = debug_info_bytes(reader->unit->file, shown->section, 0, shown->bytes.size).data;
    *data = (Dwarf_Small *)shown->bytes.data;
    if (!*data)
        *error = DW_DLE_ELF_SECT_ERR;
    return *data ? DW_DLV_OK : DW_DLV_ERROR;
}

static byte_order get_byte_order(void *object)
{
    return debug_info_is_big_endian(((struct unit_reader *)object)->unit->file) ? ORDER_BIG : ORDER_LITTLE;
}

static Dwarf_Small get_address_size(void *object)
{
    return image_header(((struct unit_reader *)object)->unit->file->image)->address_size;
}

static Dwarf_Unsigned get_section_count(void *object)
{
    return ((struct unit_reader *)object)->count;
}

#ifdef DW_LIBDWARF_VERSION_MAJOR
/* Sizes are checked against this, and ours are those after decompression. */
static Dwarf_Unsigned get_file_size(void *object)
{
    const struct unit_reader *reader = object;
    Dwarf_Unsigned size = sizeof(Elf64_Ehdr);
    for (size_t i = 1; i < reader->count; i++)
        size += reader->shown[i].bytes.size;
    return size;
}
#endif

static const access_methods methods = {
    .METHOD(get_section_info) = get_section_info,
    .METHOD(get_byte_order) = get_byte_order,
    .METHOD(get_length_size) = get_address_size,
    .METHOD(get_pointer_size) = get_address_size,
    .METHOD(get_section_count) = get_section_count,
    .METHOD(load_section) = load_section,
#ifdef DW_LIBDWARF_VERSION_MAJOR
    .om_get_filesize = get_file_size,
#endif
};

static bool succeeded(struct unit_reader *reader, int result)
{
    if (result == DW_DLV_ERROR && reader->error) {
        bool lacks_memory = dwarf_errno(reader->error) == DW_DLE_ALLOC_FAIL;
        debug_info_note(reader->unit->file, lacks_memory ? STATUS_NO_MEMORY : STATUS_CORRUPT);
        dwarf_dealloc_error(reader->handle, reader->error);
    }
    reader->error = NULL;
    return result == DW_DLV_OK;
}

/* Every call is given a place for its error: without one, libdwarf aborts, or crashes in its own recovery. */
#define CALL(unit, function, ...) succeeded((unit)->reader, function(__VA_ARGS__, &(unit)->reader->error))

void die_skip_bookkeeping(void)
{
    dwarf_set_de_alloc_flag(0);
}

static void skip_abbreviations(struct cursor *table)
{
    while (cursor_uleb(table) != 0) {
        cursor_uleb(table); /* the tag */
        cursor_u8(table);   /* whether it has children */
        for (uint64_t name = 1, form = 0; name || form;) {
            name = cursor_uleb(table);
            if ((form = cursor_uleb(table)) == DW_FORM_implicit_const)
                cursor_sleb(table);
        }
    }
}

/* The section up to the end of the unit's own table, which is all of it that is sure to be filled in. */
static struct span fetch_abbreviations(const struct unit *unit)
{
    for (uint64_t size = USUAL_ABBREVIATIONS_SIZE;; size *= 4) {
        struct cursor table = debug_info_bytes(unit->file, DEBUG_ABBREV, unit->abbreviations, size);
        if (table.failed)
            return (struct span){0};
        skip_abbreviations(&table);
        if (!table.failed || table.size < size)
            return (struct span){table.data - unit->abbreviations, (size_t)unit->abbreviations + table.size};
    }
}

/* Room for all of the unit, in which its root is filled in. */
static struct span fetch_root(const struct unit *unit)
{
    struct debug_info *file = unit->file;
    if (debug_info_bytes(file, unit->section, unit->extent.end - 1, 1).failed)
        return (struct span){0};
    return (struct span){debug_info_bytes(file, unit->section, unit->extent.start, ROOT_SIZE_LIMIT).data,
                         (size_t)(unit->extent.end - unit->extent.start)};
}

static bool fetch_rest(const struct unit *unit)
{
    struct unit_reader *reader = unit->reader;
    if (!reader->has_all_bytes)
        reader->has_all_bytes =
            !debug_info_bytes(unit->file, unit->section, unit->extent.start, reader->bytes.size).failed;
    return reader->has_all_bytes;
}

static void show_sections(struct unit_reader *reader, struct span abbreviations)
{
    const struct debug_info *file = reader->unit->file;
    enum debug_section own = reader->unit->section;
    reader->shown[reader->count++].name = "";
    reader->shown[reader->count++] = (struct shown_section){own, file->sections[own]->name, reader->bytes};
    for (enum debug_section section = DEBUG_ABBREV; section < DEBUG_LINE; section++) {
        struct span unloaded = {NULL, (size_t)debug_info_size(file, section)};
        if (unloaded.size)
            reader->shown[reader->count++] = (struct shown_section){section, file->sections[section]->name,
                                                                    section == DEBUG_ABBREV ? abbreviations : unloaded};
    }
}

static struct die die_at(struct unit *unit, uint64_t offset)
{
    Dwarf_Die handle;
    bool is_found = CALL(unit, dwarf_offdie_b, unit->reader->handle, offset - unit->extent.start,
                         unit->section == DEBUG_INFO, &handle);
    return (struct die){unit, is_found ? handle : NULL};
}

static bool unit_open(struct unit *unit)
{
    if (!unit || TAKE(unit->was_opened, true) || unit->root == unit->extent.end)
        return unit && unit->reader;
    struct span bytes = fetch_root(unit), abbreviations = fetch_abbreviations(unit);
    struct unit_reader *reader = bytes.data && abbreviations.data ? malloc(sizeof *reader) : NULL;
    if (!reader) {
        debug_info_note(unit->file, bytes.data && abbreviations.data ? STATUS_NO_MEMORY : STATUS_CORRUPT);
        return false;
    }
    *reader = (struct unit_reader){.interface = {reader, &methods}, .unit = unit, .bytes = bytes};
    show_sections(reader, abbreviations);
    unit->reader = reader;
    unsigned group = unit->file->skeleton ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE;
    if (!CALL(unit, dwarf_object_init_b, &reader->interface, NULL, NULL, group, &reader->handle)) {
        debug_info_note(unit->file, STATUS_CORRUPT);
        free(TAKE(unit->reader, NULL));
        return false;
    }
    AUTO_DIE struct die root = die_at(unit, unit->root);
    unit_read_bases(root);
    return true;
}

void unit_close(struct unit *unit)
{
    if (unit && unit->reader) {
        FINISH(unit->reader->handle);
        free(TAKE(unit->reader, NULL));
    }
    if (unit)
        unit->was_opened = false;
}

struct die unit_root(struct unit *unit)
{
    return unit_open(unit) ? die_at(unit, unit->root) : (struct die){0};
}

struct die unit_die_at(struct unit *unit, uint64_t offset)
{
    if (unit && (offset < unit->root || offset >= unit->extent.end)) {
        debug_info_note(unit->file, STATUS_CORRUPT);
        return (struct die){0};
    }
    return unit_open(unit) && fetch_rest(unit) ? die_at(unit, offset) : (struct die){0};
}

void die_release(struct die *die)
{
    if (die->handle)
        dwarf_dealloc_die(TAKE(die->handle, NULL));
}

struct die die_first_child(struct die parent)
{
    Dwarf_Die child;
    bool is_found = parent.handle && fetch_rest(parent.unit) && CALL(parent.unit, dwarf_child, parent.handle, &child);
    return (struct die){parent.unit, is_found ? child : NULL};
}

void die_advance(struct die *die)
{
    struct unit *unit = die->unit;
    Dwarf_Die handle;
    bool is_found = die->handle && CALL(unit, dwarf_siblingof_b, unit->reader->handle, die->handle,
                                        unit->section == DEBUG_INFO, &handle);
    struct die next = {unit, is_found ? handle : NULL};
    if (next.handle && die_offset(next) <= die_offset(*die)) {
        debug_info_note(unit->file, STATUS_CORRUPT);
        die_release(&next);
    }
    die_release(die);
    *die = next;
}

unsigned die_tag(struct die die)
{
    Dwarf_Half tag;
    return die.handle && CALL(die.unit, dwarf_tag, die.handle, &tag) ? tag : 0;
}

uint64_t die_offset(struct die die)
{
    Dwarf_Off offset;
    return die.handle && CALL(die.unit, dwarf_dieoffset, die.handle, &offset) ? die.unit->extent.start + offset : 0;
}

struct raw_attribute die_raw_attribute(struct die die, unsigned name)
{
    struct raw_attribute raw = {0};
    Dwarf_Attribute handle;
    if (!die.handle || !CALL(die.unit, dwarf_attr, die.handle, (Dwarf_Half)name, &handle))
        return raw;
    Dwarf_Half form = 0;
    Dwarf_Off offset = 0;
    Dwarf_Signed constant = 0;
    if (CALL(die.unit, dwarf_whatform, handle, &form) &&
        (form == DW_FORM_implicit_const ? CALL(die.unit, dwarf_formsdata, handle, &constant)
                                        : CALL(die.unit, dwarf_attr_offset, die.handle, handle, &offset))) {
        raw = (struct raw_attribute){
            form, cursor_make(die.unit->reader->bytes, debug_info_is_big_endian(die.unit->file)), constant};
        cursor_seek(&raw.bytes, offset);
    }
    dwarf_dealloc_attribute(handle);
    return raw;
}
#endif
