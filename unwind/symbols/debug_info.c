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
#define FINISH(handle) dwarf_object_finish(handle, NULL)
#endif

static void note_trouble(struct debug_info *file, enum status status)
{
    if (file->status == STATUS_OK)
        file->status = status;
}

/* The sections that libdwarf is shown; it would load others, such as .debug_loclists, that no lookup uses. A package's
 * index is checked against all of its sections, so a split file shows every one. */
static const char *const shown_sections[] = {
    ".debug_info",     ".debug_abbrev", ".debug_str",      ".debug_str_offsets",
    ".debug_line_str", ".debug_addr",   ".debug_rnglists",
};

struct access {
    access_interface interface;
    struct debug_info *file;
    size_t count;
    const struct image_section *sections[]; /* the first is the null section */
};

static int get_section_info(void *object, section_index index, access_section *out, int *error)
{
    (void)error;
    const struct access *access = object;
    if (index >= access->count)
        return DW_DLV_NO_ENTRY;
    *out = (access_section){.SECTION_MEMBER(name) = access->sections[index]->name,
                            .SECTION_MEMBER(type) = SHT_PROGBITS,
                            .SECTION_MEMBER(size) = access->sections[index]->size};
    return DW_DLV_OK;
}

static int load_section(void *object, section_index index, Dwarf_Small **data, int *error)
{
    const struct access *access = object;
    if (index == 0 || index >= access->count)
        return DW_DLV_NO_ENTRY;
    struct span bytes;
    enum status status = image_section_bytes(access->file->image, access->sections[index], &bytes);
    if (status != STATUS_OK || bytes.size != access->sections[index]->size) {
        note_trouble(access->file, status == STATUS_OK ? STATUS_CORRUPT : status);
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
    Dwarf_Unsigned size = image_file_bytes(access->file->image).size;
    for (size_t i = 1; i < access->count; i++)
        size += access->sections[i]->size;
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

static bool is_shown(const struct debug_info *file, const struct image_section *section)
{
    if (section->type == SHT_NOBITS)
        return false;
    if (file->is_split)
        return strncmp(section->name, ".debug_", strlen(".debug_")) == 0;
    for (size_t i = 0; i < COUNT_OF(shown_sections); i++)
        if (strcmp(section->name, shown_sections[i]) == 0)
            return true;
    return false;
}

/* With no handler, libdwarf would abort. */
static void on_error(Dwarf_Error error, Dwarf_Ptr context)
{
    struct debug_info *file = context;
    note_trouble(file, dwarf_errno(error) == DW_DLE_ALLOC_FAIL ? STATUS_NO_MEMORY : STATUS_CORRUPT);
}

bool debug_info_open(struct debug_info *file)
{
    static const struct image_section null_section = {.name = ""};
    size_t count;
    const struct image_section *sections = image_sections(file->image, &count);
    struct access *access = calloc(1, sizeof *access + (count + 1) * sizeof *access->sections);
    if (!access) {
        note_trouble(file, STATUS_NO_MEMORY);
        return false;
    }
    *access = (struct access){.interface = {access, &methods}, .file = file, .count = 1};
    access->sections[0] = &null_section;
    for (size_t i = 0; i < count && access->count < UINT16_MAX; i++)
        if (is_shown(file, &sections[i]))
            access->sections[access->count++] = &sections[i];
    file->access = access;

    unsigned group = file->is_split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE;
    if (dwarf_object_init_b(&access->interface, on_error, file, group, &file->handle, NULL) != DW_DLV_OK) {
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

struct span debug_info_section(struct debug_info *file, enum debug_section section)
{
    static const char *const names[] = {
        [DEBUG_INFO] = "info", [DEBUG_STR] = "str",       [DEBUG_LINE] = "line",         [DEBUG_LINE_STR] = "line_str",
        [DEBUG_ADDR] = "addr", [DEBUG_RANGES] = "ranges", [DEBUG_RNGLISTS] = "rnglists",
    };
    if (!file->sections[section].data) {
        char name[32];
        snprintf(name, sizeof name, ".debug_%s%s", names[section], file->is_split ? ".dwo" : "");
        struct span bytes;
        enum status status = image_section_bytes(file->image, image_section_named(file->image, name), &bytes);
        file->sections[section] = status == STATUS_OK ? bytes : (struct span){(const uint8_t *)"", 0};
        note_trouble(file, status == STATUS_ABSENT ? STATUS_OK : status);
    }
    return file->sections[section];
}

static struct die die_if(int result, struct debug_info *file, const Dwarf_Die *handle)
{
    return (struct die){file, result == DW_DLV_OK ? *handle : NULL};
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
    if (dwarf_next_cu_header_d(file->handle, true, &length, &version, &abbreviations, &address_size, &offset_size,
                               &extension_size, &id, &type_offset, &next, &type, NULL) != DW_DLV_OK)
        return (struct die){0};
    *header = (struct unit_header){version, MIN(address_size, 8U), offset_size == 8 ? 8 : 4,
                                   version >= 5 ? bytes_load(id.signature, 8, is_big_endian(file)) : 0};
    Dwarf_Die root;
    return die_if(dwarf_siblingof_b(file->handle, NULL, true, &root, NULL), file, &root);
}

static struct die unit_in_package(struct debug_info *file, uint64_t id, uint64_t *range_lists_start)
{
    Dwarf_Sig8 signature;
    bytes_store(signature.signature, sizeof signature.signature, is_big_endian(file), id);
    Dwarf_Die handle;
    struct die root =
        die_if(dwarf_die_from_hash_signature(file->handle, &signature, "cu", &handle, NULL), file, &handle);
    Dwarf_Debug_Fission_Per_CU parts = {0};
    if (root.handle && dwarf_get_debugfission_for_die(root.handle, &parts, NULL) == DW_DLV_OK)
        *range_lists_start = parts.pcu_offset[DW_SECT_RNGLISTS];
    return root;
}

struct die debug_info_split_unit(struct debug_info *file, uint64_t id, uint64_t *range_lists_start)
{
    *range_lists_start = 0;
    if (image_section_named(file->image, ".debug_cu_index"))
        return unit_in_package(file, id, range_lists_start);
    struct unit_header header;
    struct die root;
    while ((root = debug_info_next_unit(file, &header)).handle) {
        die_value(root, DW_AT_GNU_dwo_id, &header.split_id);
        if (header.split_id == id)
            break;
        die_release(&root);
    }
    return root;
}

struct die debug_info_die_at(struct debug_info *file, uint64_t offset)
{
    Dwarf_Die handle;
    return die_if(file->handle ? dwarf_offdie_b(file->handle, offset, true, &handle, NULL) : DW_DLV_NO_ENTRY, file,
                  &handle);
}

void die_release(struct die *die)
{
    if (die->handle)
        dwarf_dealloc_die(TAKE(die->handle, NULL));
}

struct die die_first_child(struct die parent)
{
    Dwarf_Die child;
    return die_if(dwarf_child(parent.handle, &child, NULL), parent.file, &child);
}

void die_advance(struct die *die)
{
    Dwarf_Die handle;
    struct die next =
        die_if(dwarf_siblingof_b(die->file->handle, die->handle, true, &handle, NULL), die->file, &handle);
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
    if (dwarf_CU_dieoffset_given_die(die.handle, &offset, NULL) != DW_DLV_OK)
        return (struct die){0};
    return debug_info_die_at(die.file, offset);
}

unsigned die_tag(struct die die)
{
    Dwarf_Half tag;
    return dwarf_tag(die.handle, &tag, NULL) == DW_DLV_OK ? tag : 0;
}

uint64_t die_offset(struct die die)
{
    Dwarf_Off offset;
    return dwarf_dieoffset(die.handle, &offset, NULL) == DW_DLV_OK ? offset : 0;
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
    if (dwarf_attr(die.handle, (Dwarf_Half)name, &attribute.handle, NULL) != DW_DLV_OK)
        attribute.handle = NULL;
    else if (dwarf_whatform(attribute.handle, &attribute.form, NULL) != DW_DLV_OK)
        attribute.form = 0;
    return attribute;
}

/* The value's own bytes, for the forms that some version of libdwarf refuses or resolves wrongly. */
static struct cursor attribute_bytes(const struct attribute *attribute)
{
    struct debug_info *file = attribute->die.file;
    struct cursor cursor = cursor_make(debug_info_section(file, DEBUG_INFO), is_big_endian(file));
    Dwarf_Off offset;
    if (dwarf_attr_offset(attribute->die.handle, attribute->handle, &offset, NULL) == DW_DLV_OK)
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
    if (found.form == DW_FORM_addr && dwarf_formaddr(found.handle, &address, NULL) == DW_DLV_OK) {
        *value = address;
        return VALUE_ADDRESS;
    }
    Dwarf_Signed constant;
    if ((found.form == DW_FORM_implicit_const || found.form == DW_FORM_sdata) &&
        dwarf_formsdata(found.handle, &constant, NULL) == DW_DLV_OK) {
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
    return found.form && dwarf_formstring(found.handle, &text, NULL) == DW_DLV_OK ? text : NULL;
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
    if (!found.form || found.form == DW_FORM_ref_sig8 || dwarf_global_formref(found.handle, &offset, NULL) != DW_DLV_OK)
        return (struct die){0};
    return debug_info_die_at(die.file, offset);
}
#endif
