#include "unwind/symbols/debug_info.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/line_table.h"

#include <dwarf.h>
#include <elf.h>
#include <libdwarf.h>
#include <stdio.h>
#include <string.h>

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

static void note_trouble(struct debug_info *file, enum status status)
{
    if (file->status == STATUS_OK)
        file->status = status;
}

/* With -fdebug-types-section, a .dwo file has a section of the same name for each type, before the unit's own. */
static const struct image_section *find_section(const struct debug_info *file, enum debug_section section)
{
    static const char *const names[] = {
        [DEBUG_INFO] = "info", [DEBUG_ABBREV] = "abbrev",     [DEBUG_STR] = "str",
        [DEBUG_ADDR] = "addr", [DEBUG_LINE_STR] = "line_str", [DEBUG_STR_OFFSETS] = "str_offsets",
        [DEBUG_LINE] = "line", [DEBUG_RANGES] = "ranges",     [DEBUG_RNGLISTS] = "rnglists",
    };
    char name[32];
    snprintf(name, sizeof name, ".debug_%s%s", names[section], file->is_split ? ".dwo" : "");
    size_t count;
    const struct image_section *sections = image_sections(file->image, &count);
    while (count && (sections[count - 1].type == SHT_NOBITS || strcmp(sections[count - 1].name, name) != 0))
        count--;
    return count ? &sections[count - 1] : NULL;
}

struct span debug_info_section(struct debug_info *file, enum debug_section section)
{
    struct span *bytes = &file->sections[section];
    if (bytes->data)
        return *bytes;
    enum status status = image_section_bytes(file->image, find_section(file, section), bytes);
    struct range part = file->parts[section];
    if (status == STATUS_OK && part.end > bytes->size)
        status = STATUS_CORRUPT;
    if (status != STATUS_OK || !bytes->data)
        *bytes = (struct span){(const uint8_t *)"", 0};
    else if (part.end)
        *bytes = (struct span){bytes->data + part.start, (size_t)(part.end - part.start)};
    note_trouble(file, status == STATUS_ABSENT ? STATUS_OK : status);
    return *bytes;
}

/* libdwarf sees only the sections that it needs: it would load others, such as .debug_loclists, for nothing. */
struct access {
    access_interface interface;
    struct debug_info *file;
    size_t count;
    struct shown_section {
        enum debug_section section;
        const char *name;
        uint64_t size;
    } shown[1 + DEBUG_LINE]; /* the first is the null section */
};

static int get_section_info(void *object, section_index index, access_section *out, int *error)
{
    (void)error;
    const struct access *access = object;
    if (index >= access->count)
        return DW_DLV_NO_ENTRY;
    *out = (access_section){.SECTION_MEMBER(name) = access->shown[index].name,
                            .SECTION_MEMBER(type) = SHT_PROGBITS,
                            .SECTION_MEMBER(size) = access->shown[index].size};
    return DW_DLV_OK;
}

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error)
{
    const struct access *access = object;
    if (index == 0 || index >= access->count)
        return DW_DLV_NO_ENTRY;
    struct span bytes = debug_info_section(access->file, access->shown[index].section);
    if (bytes.size != access->shown[index].size) {
        *error = DW_DLE_ELF_SECT_ERR;
        return DW_DLV_ERROR;
    }
    *data = (Dwarf_Small *)bytes.data;
    return DW_DLV_OK;
}

static byte_order get_byte_order(void *object)
{
    return image_header(((struct access *)object)->file->image)->big_endian ? ORDER_BIG : ORDER_LITTLE;
}

static Dwarf_Small get_address_size(void *object)
{
    return image_header(((struct access *)object)->file->image)->address_size;
}

static Dwarf_Unsigned get_section_count(void *object)
{
    return ((struct access *)object)->count;
}

#ifdef DW_LIBDWARF_VERSION_MAJOR
/* Sizes are checked against this, and ours are those after decompression. */
static Dwarf_Unsigned get_file_size(void *object)
{
    const struct access *access = object;
    Dwarf_Unsigned size = image_file_size(access->file->image);
    for (size_t i = 1; i < access->count; i++)
        size += access->shown[i].size;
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

static bool succeeded(struct debug_info *file, int result)
{
    if (result == DW_DLV_ERROR && file->error) {
        note_trouble(file, dwarf_errno(file->error) == DW_DLE_ALLOC_FAIL ? STATUS_NO_MEMORY : STATUS_CORRUPT);
        dwarf_dealloc_error(file->handle, file->error);
    }
    file->error = NULL;
    return result == DW_DLV_OK;
}

/* Every call is given a place for its error: without one, libdwarf aborts, or crashes in its own recovery. */
#define CALL(file, function, ...) succeeded(file, function(__VA_ARGS__, &(file)->error))

bool debug_info_open(struct debug_info *file)
{
    struct access *access = malloc(sizeof *access);
    if (!access) {
        note_trouble(file, STATUS_NO_MEMORY);
        return false;
    }
    *access = (struct access){.interface = {access, &methods}, .file = file, .count = 1, .shown[0].name = ""};
    for (enum debug_section section = 0; section < DEBUG_LINE; section++) {
        const struct image_section *found = find_section(file, section);
        struct range part = file->parts[section];
        if (found)
            access->shown[access->count++] =
                (struct shown_section){section, found->name, part.end ? part.end - part.start : found->size};
    }
    file->access = access;

    unsigned group = file->is_split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE;
    if (!CALL(file, dwarf_object_init_b, &access->interface, NULL, NULL, group, &file->handle)) {
        file->handle = NULL;
        note_trouble(file, STATUS_CORRUPT);
    }
    return file->handle;
}

void debug_info_close(struct debug_info *file)
{
    if (file->handle)
        FINISH(TAKE(file->handle, NULL));
    free(TAKE(file->access, NULL));
}

void debug_info_skip_bookkeeping(void)
{
    dwarf_set_de_alloc_flag(0);
}

static struct die die_if(bool is_found, struct debug_info *file, const Dwarf_Die *handle)
{
    return (struct die){file, is_found ? *handle : NULL};
}

static bool is_big_endian(const struct debug_info *file)
{
    return image_header(file->image)->big_endian;
}

struct die debug_info_next_unit(struct debug_info *file, struct unit_header *header)
{
    Dwarf_Unsigned length, type_offset, next;
    Dwarf_Half version, address_size, offset_size, extension_size, type;
    Dwarf_Off abbreviations;
    Dwarf_Sig8 id = {0};
    if (!CALL(file, dwarf_next_cu_header_d, file->handle, true, &length, &version, &abbreviations, &address_size,
              &offset_size, &extension_size, &id, &type_offset, &next, &type))
        return (struct die){0};
    *header = (struct unit_header){version, MIN(address_size, 8U), offset_size == 8 ? 8 : 4,
                                   version >= 5 ? bytes_load(id.signature, 8, is_big_endian(file)) : 0};
    Dwarf_Die handle;
    return die_if(CALL(file, dwarf_siblingof_b, file->handle, NULL, true, &handle), file, &handle);
}

struct die debug_info_die_at(struct debug_info *file, uint64_t offset)
{
    Dwarf_Die handle;
    return die_if(file->handle && CALL(file, dwarf_offdie_b, file->handle, offset, true, &handle), file, &handle);
}

void die_release(struct die *die)
{
    if (die->handle)
        dwarf_dealloc_die(TAKE(die->handle, NULL));
}

struct die die_first_child(struct die parent)
{
    Dwarf_Die child;
    return die_if(CALL(parent.file, dwarf_child, parent.handle, &child), parent.file, &child);
}

void die_advance(struct die *die)
{
    Dwarf_Die handle;
    struct die next =
        die_if(CALL(die->file, dwarf_siblingof_b, die->file->handle, die->handle, true, &handle), die->file, &handle);
    if (next.handle && die_offset(next) <= die_offset(*die)) {
        note_trouble(die->file, STATUS_CORRUPT);
        die_release(&next);
    }
    die_release(die);
    *die = next;
}

struct die die_unit_root(struct die die)
{
    Dwarf_Off offset;
    if (!CALL(die.file, dwarf_CU_dieoffset_given_die, die.handle, &offset))
        return (struct die){0};
    return debug_info_die_at(die.file, offset);
}

unsigned die_tag(struct die die)
{
    Dwarf_Half tag;
    return CALL(die.file, dwarf_tag, die.handle, &tag) ? tag : 0;
}

uint64_t die_offset(struct die die)
{
    Dwarf_Off offset;
    return CALL(die.file, dwarf_dieoffset, die.handle, &offset) ? offset : 0;
}

struct attribute {
    struct die die;
    Dwarf_Attribute handle; /* NULL if absent, and the form is then 0 */
    Dwarf_Half form;
};

static void attribute_release(const struct attribute *attribute)
{
    if (attribute->handle)
        dwarf_dealloc_attribute(attribute->handle);
}

#define AUTO_ATTRIBUTE __attribute__((cleanup(attribute_release)))

static struct attribute attribute_of(struct die die, unsigned name)
{
    struct attribute attribute = {.die = die};
    if (!CALL(die.file, dwarf_attr, die.handle, (Dwarf_Half)name, &attribute.handle))
        attribute.handle = NULL;
    else if (!CALL(die.file, dwarf_whatform, attribute.handle, &attribute.form))
        attribute.form = 0;
    return attribute;
}

/* The value's own bytes, for the forms that some version of libdwarf refuses or resolves wrongly. */
static struct cursor attribute_bytes(const struct attribute *attribute)
{
    struct debug_info *file = attribute->die.file;
    struct cursor cursor = cursor_make(debug_info_section(file, DEBUG_INFO), is_big_endian(file));
    Dwarf_Off offset;
    if (CALL(file, dwarf_attr_offset, attribute->die.handle, attribute->handle, &offset))
        cursor_seek(&cursor, offset);
    else
        cursor.failed = true;
    return cursor;
}

/* The size of a value that is an offset into a section. */
static unsigned offset_size_of(struct die die)
{
    Dwarf_Half version, offset_size = 4;
    dwarf_get_version_of_die(die.handle, &version, &offset_size);
    return offset_size == 8 ? 8 : 4;
}

enum value_class die_value(struct die die, unsigned attribute, uint64_t *value)
{
    enum {
        LEB = 9,
        OFFSET
    };
    static const struct {
        uint16_t form;
        uint8_t size;
        uint8_t class;
    } plain_forms[] = {
        {DW_FORM_data1, 1, VALUE_NUMBER},
        {DW_FORM_data2, 2, VALUE_NUMBER},
        {DW_FORM_data4, 4, VALUE_NUMBER},
        {DW_FORM_data8, 8, VALUE_NUMBER},
        {DW_FORM_udata, LEB, VALUE_NUMBER},
        {DW_FORM_sec_offset, OFFSET, VALUE_NUMBER},
        {DW_FORM_addrx, LEB, VALUE_ADDRESS_INDEX},
        {DW_FORM_GNU_addr_index, LEB, VALUE_ADDRESS_INDEX},
        {DW_FORM_addrx1, 1, VALUE_ADDRESS_INDEX},
        {DW_FORM_addrx2, 2, VALUE_ADDRESS_INDEX},
        {DW_FORM_addrx3, 3, VALUE_ADDRESS_INDEX},
        {DW_FORM_addrx4, 4, VALUE_ADDRESS_INDEX},
        {DW_FORM_rnglistx, LEB, VALUE_RANGES_INDEX},
    };
    AUTO_ATTRIBUTE struct attribute found = attribute_of(die, attribute);
    if (!found.form)
        return VALUE_ABSENT;
    Dwarf_Addr address;
    if (found.form == DW_FORM_addr && CALL(die.file, dwarf_formaddr, found.handle, &address)) {
        *value = address;
        return VALUE_ADDRESS;
    }
    Dwarf_Signed constant;
    if ((found.form == DW_FORM_implicit_const || found.form == DW_FORM_sdata) &&
        CALL(die.file, dwarf_formsdata, found.handle, &constant)) {
        *value = (uint64_t)constant;
        return VALUE_NUMBER;
    }
    for (size_t i = 0; i < COUNT_OF(plain_forms); i++) {
        if (plain_forms[i].form != found.form)
            continue;
        struct cursor bytes = attribute_bytes(&found);
        unsigned size = plain_forms[i].size == OFFSET ? offset_size_of(die) : plain_forms[i].size;
        *value = size == LEB ? cursor_uleb(&bytes) : cursor_unsigned(&bytes, size);
        return bytes.failed ? VALUE_ABSENT : plain_forms[i].class;
    }
    return VALUE_ABSENT;
}

const char *die_string(struct die die, unsigned attribute)
{
    AUTO_ATTRIBUTE struct attribute found = attribute_of(die, attribute);
    if (found.form == DW_FORM_GNU_strp_alt || found.form == DW_FORM_strp_sup) {
        struct cursor bytes = attribute_bytes(&found);
        uint64_t offset = cursor_unsigned(&bytes, offset_size_of(die));
        struct debug_info *supplement = die.file->supplement;
        return supplement && !bytes.failed ? string_at(debug_info_section(supplement, DEBUG_STR), offset) : NULL;
    }
    char *text;
    return found.form && CALL(die.file, dwarf_formstring, found.handle, &text) ? text : NULL;
}

struct die die_reference(struct die die, unsigned attribute)
{
    AUTO_ATTRIBUTE struct attribute found = attribute_of(die, attribute);
    if (found.form == DW_FORM_GNU_ref_alt || found.form == DW_FORM_ref_sup4 || found.form == DW_FORM_ref_sup8) {
        struct cursor bytes = attribute_bytes(&found);
        unsigned size = found.form == DW_FORM_GNU_ref_alt ? offset_size_of(die)
                        : found.form == DW_FORM_ref_sup4  ? 4
                                                          : 8;
        uint64_t offset = cursor_unsigned(&bytes, size);
        return die.file->supplement && !bytes.failed ? debug_info_die_at(die.file->supplement, offset)
                                                     : (struct die){0};
    }
    Dwarf_Off offset;
    if (!found.form || found.form == DW_FORM_ref_sig8 || !CALL(die.file, dwarf_global_formref, found.handle, &offset))
        return (struct die){0};
    return debug_info_die_at(die.file, offset);
}
#endif
