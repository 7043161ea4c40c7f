#include "unwind/symbols/attributes.h"

#ifdef HAVE_LIBDWARF
#include <dwarf.h>

enum {
    REFERENCE_LIMIT = 16,
};

/* How the number that starts a value is stored, where that is not a count of bytes. */
enum {
    SIZE_LEB = 9,
    SIZE_SIGNED_LEB,
    SIZE_OFFSET,
    SIZE_ADDRESS,
};

/* What that number stands for. */
enum meaning {
    MEANS_NOTHING,
    MEANS_ITSELF,
    MEANS_ADDRESS,
    MEANS_ADDRESS_INDEX,
    MEANS_LIST_INDEX,
    MEANS_BLOCK_SIZE,
    MEANS_STRING,
    MEANS_LINE_STRING,
    MEANS_SUPPLEMENT_STRING,
    MEANS_STRING_INDEX,
    MEANS_ENTRY_IN_UNIT,
    MEANS_ENTRY_IN_FILE,
    MEANS_ENTRY_IN_SUPPLEMENT,
    MEANS_SIGNATURE,
};

struct form {
    uint8_t size;
    uint8_t meaning;
};

static struct form describe_form(unsigned form)
{
    static const struct form standard[] = {
        [DW_FORM_data1] = {1, MEANS_ITSELF},
        [DW_FORM_data2] = {2, MEANS_ITSELF},
        [DW_FORM_data4] = {4, MEANS_ITSELF},
        [DW_FORM_data8] = {8, MEANS_ITSELF},
        [DW_FORM_flag] = {1, MEANS_ITSELF},
        [DW_FORM_udata] = {SIZE_LEB, MEANS_ITSELF},
        [DW_FORM_sdata] = {SIZE_SIGNED_LEB, MEANS_ITSELF},
        [DW_FORM_sec_offset] = {SIZE_OFFSET, MEANS_ITSELF},
        [DW_FORM_addr] = {SIZE_ADDRESS, MEANS_ADDRESS},
        [DW_FORM_addrx] = {SIZE_LEB, MEANS_ADDRESS_INDEX},
        [DW_FORM_addrx1] = {1, MEANS_ADDRESS_INDEX},
        [DW_FORM_addrx2] = {2, MEANS_ADDRESS_INDEX},
        [DW_FORM_addrx3] = {3, MEANS_ADDRESS_INDEX},
        [DW_FORM_addrx4] = {4, MEANS_ADDRESS_INDEX},
        [DW_FORM_rnglistx] = {SIZE_LEB, MEANS_LIST_INDEX},
        [DW_FORM_loclistx] = {SIZE_LEB, MEANS_LIST_INDEX},
        [DW_FORM_block1] = {1, MEANS_BLOCK_SIZE},
        [DW_FORM_block2] = {2, MEANS_BLOCK_SIZE},
        [DW_FORM_block4] = {4, MEANS_BLOCK_SIZE},
        [DW_FORM_block] = {SIZE_LEB, MEANS_BLOCK_SIZE},
        [DW_FORM_exprloc] = {SIZE_LEB, MEANS_BLOCK_SIZE},
        [DW_FORM_strp] = {SIZE_OFFSET, MEANS_STRING},
        [DW_FORM_line_strp] = {SIZE_OFFSET, MEANS_LINE_STRING},
        [DW_FORM_strp_sup] = {SIZE_OFFSET, MEANS_SUPPLEMENT_STRING},
        [DW_FORM_strx] = {SIZE_LEB, MEANS_STRING_INDEX},
        [DW_FORM_strx1] = {1, MEANS_STRING_INDEX},
        [DW_FORM_strx2] = {2, MEANS_STRING_INDEX},
        [DW_FORM_strx3] = {3, MEANS_STRING_INDEX},
        [DW_FORM_strx4] = {4, MEANS_STRING_INDEX},
        [DW_FORM_ref1] = {1, MEANS_ENTRY_IN_UNIT},
        [DW_FORM_ref2] = {2, MEANS_ENTRY_IN_UNIT},
        [DW_FORM_ref4] = {4, MEANS_ENTRY_IN_UNIT},
        [DW_FORM_ref8] = {8, MEANS_ENTRY_IN_UNIT},
        [DW_FORM_ref_udata] = {SIZE_LEB, MEANS_ENTRY_IN_UNIT},
        [DW_FORM_ref_addr] = {SIZE_OFFSET, MEANS_ENTRY_IN_FILE},
        [DW_FORM_ref_sup4] = {4, MEANS_ENTRY_IN_SUPPLEMENT},
        [DW_FORM_ref_sup8] = {8, MEANS_ENTRY_IN_SUPPLEMENT},
        [DW_FORM_ref_sig8] = {8, MEANS_SIGNATURE},
    };
    switch (form) {
    case DW_FORM_GNU_addr_index:
        return standard[DW_FORM_addrx];
    case DW_FORM_GNU_str_index:
        return standard[DW_FORM_strx];
    case DW_FORM_GNU_strp_alt:
        return standard[DW_FORM_strp_sup];
    case DW_FORM_GNU_ref_alt:
        return (struct form){SIZE_OFFSET, MEANS_ENTRY_IN_SUPPLEMENT};
    default:
        return form < COUNT_OF(standard) ? standard[form] : (struct form){0};
    }
}

static uint64_t read_number(const struct unit *unit, struct raw_attribute *raw, unsigned size)
{
    if (size == SIZE_LEB || size == SIZE_SIGNED_LEB)
        return size == SIZE_LEB ? cursor_uleb(&raw->bytes) : (uint64_t)cursor_sleb(&raw->bytes);
    if (size == SIZE_ADDRESS || (raw->form == DW_FORM_ref_addr && unit->version == 2))
        return cursor_unsigned(&raw->bytes, unit->address_size);
    return cursor_unsigned(&raw->bytes, size == SIZE_OFFSET ? unit->offset_size : size);
}

static uint64_t table_item(struct debug_info *file, enum debug_section section, uint64_t table, uint64_t index,
                           unsigned size)
{
    struct cursor item = debug_info_bytes(file, section, table + index * size, size);
    return cursor_unsigned(&item, size);
}

uint64_t unit_indexed_address(const struct unit *unit, uint64_t index)
{
    struct debug_info *file = unit->file->skeleton ? unit->file->skeleton->file : unit->file;
    return table_item(file, DEBUG_ADDR, unit->address_table, index, unit->address_size);
}

static struct attribute string_in(struct debug_info *file, enum debug_section section, uint64_t offset)
{
    struct file_copy strings = file ? debug_info_strings(file, section) : (struct file_copy){0};
    const char *string = file_copy_string(&strings, offset);
    if (file && !string)
        debug_info_note(file, STATUS_CORRUPT);
    return (struct attribute){string ? ATTRIBUTE_STRING : ATTRIBUTE_ABSENT, .string = string};
}

static struct attribute entry_in(struct unit *unit, uint64_t offset)
{
    return (struct attribute){unit ? ATTRIBUTE_REFERENCE : ATTRIBUTE_ABSENT, .number = offset, .unit = unit};
}

static struct attribute interpret(struct unit *unit, enum meaning meaning, uint64_t number, struct cursor *rest)
{
    struct debug_info *file = unit->file;
    switch (meaning) {
    case MEANS_ITSELF:
        return (struct attribute){ATTRIBUTE_NUMBER, .number = number};
    case MEANS_ADDRESS:
        return (struct attribute){ATTRIBUTE_ADDRESS, .number = number};
    case MEANS_ADDRESS_INDEX:
        return (struct attribute){ATTRIBUTE_ADDRESS, .number = unit_indexed_address(unit, number)};
    case MEANS_LIST_INDEX:
        return (struct attribute){ATTRIBUTE_LIST_INDEX, .number = number};
    case MEANS_BLOCK_SIZE:
        return (struct attribute){ATTRIBUTE_BLOCK, .block = cursor_take(rest, number)};
    case MEANS_STRING:
        return string_in(file, DEBUG_STR, number);
    case MEANS_LINE_STRING:
        return string_in(file, DEBUG_LINE_STR, number);
    case MEANS_SUPPLEMENT_STRING:
        return string_in(file->supplement, DEBUG_STR, number);
    case MEANS_STRING_INDEX:
        return string_in(file, DEBUG_STR,
                         table_item(file, DEBUG_STR_OFFSETS, unit->string_table, number, unit->offset_size));
    case MEANS_ENTRY_IN_UNIT:
        return entry_in(unit, unit->extent.start + number);
    case MEANS_ENTRY_IN_FILE:
        /* A .dwo is not linked, so gcc's references from one to another file stay zero. */
        return entry_in(number || !file->skeleton ? debug_info_unit_holding(file, number) : NULL, number);
    case MEANS_ENTRY_IN_SUPPLEMENT:
        return entry_in(file->supplement ? debug_info_unit_holding(file->supplement, number) : NULL, number);
    case MEANS_SIGNATURE:
        unit = debug_info_type_unit(file, number);
        return entry_in(unit, unit ? unit->type_offset : 0);
    default:
        return (struct attribute){0};
    }
}

static struct attribute decode(struct unit *unit, struct raw_attribute *raw)
{
    struct form form = describe_form(raw->form);
    switch (raw->form) {
    case DW_FORM_flag_present:
        return (struct attribute){ATTRIBUTE_NUMBER, .number = 1};
    case DW_FORM_implicit_const:
        return (struct attribute){ATTRIBUTE_NUMBER, .number = (uint64_t)raw->constant};
    case DW_FORM_string:
        return (struct attribute){ATTRIBUTE_STRING, .string = cursor_string(&raw->bytes)};
    case DW_FORM_data16:
        return interpret(unit, MEANS_BLOCK_SIZE, 16, &raw->bytes);
    default:
        return interpret(unit, form.meaning, read_number(unit, raw, form.size), &raw->bytes);
    }
}

struct attribute die_attribute(struct die die, unsigned name)
{
    struct raw_attribute raw = die_raw_attribute(die, name);
    if (!raw.form)
        return (struct attribute){0};
    struct attribute attribute = decode(die.unit, &raw);
    attribute.form = raw.form;
    return raw.bytes.failed ? (struct attribute){0} : attribute;
}

struct die die_origin(struct die die)
{
    struct die origin = die_reference(die, DW_AT_abstract_origin);
    return origin.handle ? origin : die_reference(die, DW_AT_specification);
}

struct attribute die_inherited(struct die die, unsigned name)
{
    AUTO_DIE struct die followed = {0};
    for (int i = 0; i < REFERENCE_LIMIT && die.handle; i++) {
        struct attribute attribute = die_attribute(die, name);
        if (attribute.class)
            return attribute;
        die = die_origin(die);
        die_release(&followed);
        followed = die;
    }
    return (struct attribute){0};
}

/* A split unit's own tables follow their headers, and its addresses are its skeleton's. */
static void take_split_bases(struct unit *unit, struct unit *skeleton)
{
    AUTO_DIE struct die root = unit_root(skeleton);
    unsigned length_size = unit->offset_size == 8 ? 12 : 4;
    unit->address_table = skeleton->address_table;
    unit->base_address = skeleton->base_address;
    unit->string_table = unit->version >= 5 ? length_size + 4 : 0;
    unit->location_table = unit->version >= 5 ? length_size + 8 : 0;
    unit->range_table = die_number(root, DW_AT_GNU_ranges_base, unit->location_table);
}

void unit_read_bases(struct die root)
{
    struct unit *unit = root.unit;
    if (unit->file->skeleton) {
        take_split_bases(unit, unit->file->skeleton);
        return;
    }
    if (unit->version >= 5) {
        unit->string_table = die_number(root, DW_AT_str_offsets_base, 0);
        unit->range_table = die_number(root, DW_AT_rnglists_base, 0);
        unit->location_table = die_number(root, DW_AT_loclists_base, 0);
    }
    unit->address_table = die_number(root, unit->version >= 5 ? DW_AT_addr_base : DW_AT_GNU_addr_base, 0);
    unit->base_address = die_attribute(root, DW_AT_low_pc).number;
}
#endif
