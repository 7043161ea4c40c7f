/* A value of any type as text, laid out as gdb lays it out. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum {
    LEVEL = 16,              /* of depth, for a member, a base class or an element; a member with no name is 1 */
    DEPTH_LIMIT = 4 * LEVEL, /* three times that for one expression */
    ELEMENT_LIMIT = 200,
    REPEAT_THRESHOLD = 10,
    RUN_LIMIT = 1 << 16,        /* bytes of equal elements that are counted */
    COMPARISON_LIMIT = 1 << 20, /* of elements, for one value */
    TEXT_LIMIT = 256 << 10,     /* of one value */
    NUMBER_SIZE_LIMIT = 32,
    COMPARED_SIZE_LIMIT = 256,
    STRING_STEP = 32,
    VIRTUAL_TABLE_LIMIT = 1 << 12, /* bytes; no code lies so low */
};

struct writer {
    const struct activation *activation;
    struct reading *reading;
    struct buffer *out;
    size_t end; /* the size of `out` at which the rest is left out */
    unsigned depth_limit;
    size_t *comparisons_left;
};

static enum availability write_value(const struct writer *writer, const struct value *value, unsigned depth);

static void write_part(const struct writer *writer, const struct value *value, unsigned depth)
{
    static const char *const absences[] = {"", "<optimized out>", "<synthetic pointer>", "<unreadable>"};
    buffer_add_string(writer->out, absences[write_value(writer, value, depth)]);
}

static struct characters characters_of(const struct writer *writer, const struct type_facts *element, struct span bytes)
{
    return (struct characters){bytes, (size_t)element->size, writer->reading->arch->big_endian, element->prefix};
}

static void write_symbol(const struct writer *writer, uint64_t address)
{
    for (size_t i = 0; address && i < writer->reading->module_count; i++) {
        struct unspool_symbol symbol;
        if (!module_any_symbol_at(writer->reading->modules[i], address, &symbol))
            continue;
        AUTO_FREE char *readable = unspool_demangle(symbol.name);
        const char *name = readable ? readable : symbol.name;
        buffer_printf(writer->out, " <%.*s", (int)strcspn(name, "@"), name);
        if (address != symbol.start)
            buffer_printf(writer->out, "+%" PRIu64, address - symbol.start);
        buffer_add_char(writer->out, '>');
        return;
    }
}

static void write_string_at(const struct writer *writer, const struct type_facts *element, uint64_t address)
{
    uint8_t text[(ELEMENT_LIMIT + 1) * sizeof(uint32_t)];
    size_t width = (size_t)element->size, count = 0, held = 0;
    for (; count <= ELEMENT_LIMIT; count++) {
        if (held < (count + 1) * width)
            held += reading_read(writer->reading, address + held, text + held, MIN(sizeof text - held, STRING_STEP));
        if (held < (count + 1) * width || bytes_load(text + count * width, width, false) == 0)
            break;
    }
    bool is_cut = count <= ELEMENT_LIMIT && held < (count + 1) * width;
    if (count > 0 || !is_cut)
        format_string(characters_of(writer, element, (struct span){text, MIN(count, ELEMENT_LIMIT) * width}),
                      count > ELEMENT_LIMIT, writer->out);
    buffer_add_string(writer->out, is_cut ? "<unreadable>" : "");
}

/* What is volatile may be a device's register, which changes when it is read. */
static void write_pointer(const struct writer *writer, const struct type_facts *facts, uint64_t address)
{
    buffer_printf(writer->out, "0x%" PRIx64, address);
    write_symbol(writer, address);
    writer->reading->skips_definitions = true;
    struct type_facts target = facts->has_target ? type_describe(writer->activation, facts->target) : *facts;
    writer->reading->skips_definitions = false;
    if (address && target.prefix && !target.is_volatile) {
        buffer_add_char(writer->out, ' ');
        write_string_at(writer, &target, address);
    }
}

static enum availability write_scalar(const struct writer *writer, const struct value *value,
                                      const struct type_facts *facts, unsigned depth)
{
    uint8_t bytes[NUMBER_SIZE_LIMIT];
    uint64_t number = 0;
    if (facts->size == 0 || facts->size > sizeof bytes)
        return OPTIMIZED_OUT;
    bool is_wide = facts->size > sizeof number;
    enum availability found = is_wide ? value_read(writer->reading, value, bytes, (size_t)facts->size)
                                      : value_integer(writer->reading, value, facts, &number);
    if (found != AVAILABLE || (is_wide && (value->bit_size || facts->tag != DW_TAG_base_type)))
        return found == AVAILABLE ? OPTIMIZED_OUT : found;
    if (!is_wide)
        bytes_store(bytes, (size_t)facts->size, writer->reading->arch->big_endian, number);
    if (facts->tag == DW_TAG_base_type) {
        format_number(writer->reading->arch, facts, bytes, writer->out);
    } else if (facts->tag == DW_TAG_enumeration_type) {
        format_enumerator(writer->reading, facts, number, writer->out);
    } else if (type_is_reference(facts) && facts->has_target) {
        buffer_printf(writer->out, "@0x%" PRIx64 "%s", number, depth == 0 ? ": " : "");
        if (depth == 0)
            write_part(writer, &(struct value){facts->target, .address = number}, depth + 1);
    } else {
        write_pointer(writer, facts, number);
    }
    return AVAILABLE;
}

static struct value element_of(const struct value *array, const struct type_facts *element, uint64_t index)
{
    return (struct value){element->type, array->contents, .address = array->address + index * element->size};
}

/* How many elements from `index` on are the same, or are all missing. */
static uint64_t run_length(const struct writer *writer, const struct value *array, const struct type_facts *element,
                           uint64_t index, uint64_t count)
{
    uint8_t first[COMPARED_SIZE_LIMIT], other[COMPARED_SIZE_LIMIT];
    size_t size = (size_t)element->size;
    if (element->size > sizeof first || size == 0)
        return 1;
    struct value at = element_of(array, element, index);
    enum availability found = value_read(writer->reading, &at, first, size);
    uint64_t end = index + 1;
    bool is_scalar = !type_is_structure(element) && element->tag != DW_TAG_array_type;
    for (; end < count && (end - index) * size < RUN_LIMIT && (found == AVAILABLE || is_scalar); end++) {
        if (*writer->comparisons_left == 0)
            break;
        --*writer->comparisons_left;
        at = element_of(array, element, end);
        if (value_read(writer->reading, &at, other, size) != found ||
            (found == AVAILABLE && memcmp(first, other, size) != 0))
            break;
    }
    return end - index;
}

/* The limit on elements never cuts a run short, and one final NUL is left out. */
static bool write_characters(const struct writer *writer, const struct value *array, const struct type_facts *element,
                             uint64_t count)
{
    uint64_t shown = 0;
    while (shown < MIN(count, ELEMENT_LIMIT))
        shown += run_length(writer, array, element, shown, count);
    size_t width = (size_t)element->size, size = (size_t)shown * width;
    AUTO_FREE uint8_t *text = malloc(size + 1);
    if (!text || value_read(writer->reading, array, text, size) != AVAILABLE)
        return false;
    if (shown == count && bytes_load(text + size - width, width, false) == 0)
        size -= width;
    format_string(characters_of(writer, element, (struct span){text, size}), shown < count, writer->out);
    return true;
}

static void write_elements(const struct writer *writer, const struct value *array, const struct type_facts *element,
                           uint64_t count, unsigned depth)
{
    uint64_t index = 0;
    buffer_add_char(writer->out, '{');
    for (unsigned written = 0; index < count && written < ELEMENT_LIMIT && writer->out->size < writer->end;) {
        struct value at = element_of(array, element, index);
        uint64_t length = run_length(writer, array, element, index, count);
        buffer_add_string(writer->out, index ? ", " : "");
        write_part(writer, &at, depth + LEVEL);
        if (length > REPEAT_THRESHOLD)
            buffer_printf(writer->out, " <repeats %" PRIu64 " times>", length);
        index += length > REPEAT_THRESHOLD ? length : 1;
        written += length > REPEAT_THRESHOLD ? REPEAT_THRESHOLD : 1;
    }
    buffer_add_string(writer->out, index < count ? "...}" : "}");
}

static enum availability write_array(const struct writer *writer, const struct value *value,
                                     const struct type_facts *facts, unsigned depth)
{
    struct type_facts element = type_describe(writer->activation, facts->target);
    if (facts->count == 0 || facts->is_incomplete) {
        if (value->contents)
            return OPTIMIZED_OUT;
        write_pointer(writer, facts, value->address);
    } else if (element.prefix && write_characters(writer, value, &element, facts->count)) {
        return AVAILABLE;
    } else if (depth >= writer->depth_limit) {
        buffer_add_string(writer->out, "{...}");
    } else {
        write_elements(writer, value, &element, facts->count, depth);
    }
    return AVAILABLE;
}

/* Rust's enumerations: the variant that the discriminant names, or else the one that has no number. */
static struct die active_variant(const struct writer *writer, const struct value *value, struct die part)
{
    AUTO_DIE struct die discriminant = die_reference(part, DW_AT_discr), otherwise = {0};
    struct value tag;
    struct type_facts facts = {.size = sizeof(uint64_t)};
    uint64_t number = 0;
    if (discriminant.handle) {
        if (!value_member(writer->activation, value, discriminant, &tag))
            return (struct die){0};
        facts = type_describe(writer->activation, tag.type);
        if (value_integer(writer->reading, &tag, &facts, &number) != AVAILABLE)
            return (struct die){0};
    }
    FOR_EACH_CHILD (variant, part) {
        struct attribute own = die_attribute(variant, DW_AT_discr_value);
        if (die_tag(variant) == DW_TAG_variant && !own.class && !otherwise.handle)
            otherwise = die_copy(variant);
        if (own.class && zero_extend(own.number ^ number, (unsigned)MIN(facts.size, sizeof number) * 8) == 0)
            return TAKE(variant, (struct die){0});
    }
    return TAKE(otherwise, (struct die){0});
}

/* Gives whether there was any but a base class. */
static bool write_members(const struct writer *writer, const struct value *value, struct die type, unsigned depth,
                          size_t start)
{
    bool has_own = false;
    FOR_EACH_CHILD (member, type) {
        struct value part;
        if (die_tag(member) == DW_TAG_variant_part && depth < writer->depth_limit) {
            AUTO_DIE struct die variant = active_variant(writer, value, member);
            write_members(writer, value, variant, depth + (die_tag(type) == DW_TAG_variant), start);
            buffer_add_string(writer->out, variant.handle ? "" : "<optimized out>");
            has_own = true;
        }
        if (!value_member(writer->activation, value, member, &part))
            continue;
        if (writer->out->size >= writer->end) {
            buffer_add_string(writer->out, "...");
            return true;
        }
        const char *name = die_string(member, DW_AT_name);
        buffer_add_string(writer->out, writer->out->size > start ? ", " : "");
        if (die_tag(member) == DW_TAG_inheritance) {
            struct type_facts base = type_describe(writer->activation, part.type);
            buffer_printf(writer->out, "<%s> = ", type_name(writer->reading, base.type, true));
        } else {
            buffer_printf(writer->out, "%s%s", name ? name : "", name ? " = " : "");
            has_own = true;
        }
        write_part(writer, &part, depth + (name || die_tag(member) == DW_TAG_inheritance ? LEVEL : 1));
    }
    return has_own;
}

/* Rust's and Go's strings are a pointer and a length. */
static bool write_counted_string(const struct writer *writer, const struct value *value, const struct type_facts *facts)
{
    const struct unspool_arch *arch = writer->reading->arch;
    size_t word = arch->address_size;
    uint8_t words[2 * sizeof(uint64_t)], text[ELEMENT_LIMIT];
    AUTO_DIE struct die root = unit_root(facts->type.unit);
    uint64_t language = die_number(root, DW_AT_language, 0);
    if (!facts->name || facts->size != 2 * word || (language != DW_LANG_Rust && language != DW_LANG_Go) ||
        strcmp(facts->name, language == DW_LANG_Go ? "string" : "&str") != 0 ||
        value_read(writer->reading, value, words, 2 * word) != AVAILABLE)
        return false;
    uint64_t length = bytes_load(words + word, word, arch->big_endian);
    size_t size = (size_t)MIN(length, sizeof text);
    if (reading_read(writer->reading, bytes_load(words, word, arch->big_endian), text, size) != size)
        return false;
    format_string((struct characters){{text, size}, 1, .prefix = ""}, size < length, writer->out);
    return true;
}

static void write_structure(const struct writer *writer, const struct value *value, const struct type_facts *facts,
                            unsigned depth)
{
    if (facts->size == 2U * writer->reading->arch->address_size && write_counted_string(writer, value, facts))
        return;
    if (facts->is_incomplete || depth >= writer->depth_limit) {
        buffer_add_string(writer->out, depth >= writer->depth_limit ? "{...}" : "<incomplete type>");
        return;
    }
    AUTO_DIE struct die type = unit_die_at(facts->type.unit, facts->type.offset);
    buffer_add_char(writer->out, '{');
    size_t start = writer->out->size;
    if (!write_members(writer, value, type, depth, start))
        buffer_printf(writer->out, "%s<No data fields>", writer->out->size > start ? ", " : "");
    buffer_add_char(writer->out, '}');
}

/* Whether any of a structure or an array is there. */
static enum availability availability_of(const struct writer *writer, const struct value *value, uint64_t size)
{
    if (!value->contents)
        return size == 0 ? AVAILABLE : value_read(writer->reading, value, &(uint8_t){0}, 1);
    for (uint64_t i = value->address; i < CONTENTS_LIMIT && i - value->address < size; i++)
        if (value->contents->known[i] || value->contents->is_synthetic[i])
            return AVAILABLE;
    return OPTIMIZED_OUT;
}

/* The Itanium ABI: a member's offset or -1; or a method's address, or one more than its place among the virtual ones.
 */
static enum availability write_member_pointer(const struct writer *writer, const struct value *value,
                                              const struct type_facts *facts)
{
    const struct activation *activation = writer->activation;
    struct type_facts word = {.size = writer->reading->arch->address_size, .encoding = DW_ATE_signed};
    bool is_method = facts->has_target && type_describe(activation, facts->target).tag == DW_TAG_subroutine_type;
    uint64_t number;
    enum availability found = value_integer(writer->reading, value, &word, &number);
    if (found != AVAILABLE)
        return found;
    if (number == (is_method ? 0 : UINT64_MAX))
        buffer_add_string(writer->out, "NULL");
    else if (is_method && number < VIRTUAL_TABLE_LIMIT)
        buffer_printf(writer->out, "&virtual table offset %" PRIu64, number / word.size);
    else if (is_method)
        write_pointer(writer, &word, arch_wrap(writer->reading->arch, number));
    else
        buffer_printf(writer->out, "%" PRId64, (int64_t)number);
    return AVAILABLE;
}

static enum availability write_value(const struct writer *writer, const struct value *value, unsigned depth)
{
    struct type_facts facts = type_describe(writer->activation, value->type);
    if (facts.tag == DW_TAG_subroutine_type && !value->contents) {
        write_pointer(writer, &(struct type_facts){0}, value->address);
        return AVAILABLE;
    }
    if (facts.tag == DW_TAG_ptr_to_member_type)
        return write_member_pointer(writer, value, &facts);
    if (facts.tag != DW_TAG_array_type && !type_is_structure(&facts))
        return write_scalar(writer, value, &facts, depth);
    enum availability found = depth && value->contents ? AVAILABLE : availability_of(writer, value, facts.size);
    if (found == AVAILABLE && facts.tag == DW_TAG_array_type)
        return write_array(writer, value, &facts, depth);
    if (found == AVAILABLE)
        write_structure(writer, value, &facts, depth);
    return found;
}

enum availability format_value(const struct activation *activation, const struct value *value, struct buffer *out)
{
    struct writer writer = {activation,
                            activation->reading,
                            out,
                            out->size + TEXT_LIMIT,
                            DEPTH_LIMIT * (activation->reading->is_thorough ? 3 : 1),
                            &(size_t){COMPARISON_LIMIT}};
    return write_value(&writer, value, 0);
}
#endif
