/* What DWARF says of a type. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"

#include <dwarf.h>
#include <string.h>

enum {
    LAYER_LIMIT = 32, /* typedefs, qualifiers and dimensions */
};

static struct type type_at(struct attribute reference)
{
    return (struct type){.unit = reference.unit, .offset = reference.number};
}

struct type type_of(struct die die)
{
    return type_at(die_inherited(die, DW_AT_type));
}

bool type_is_signed(const struct type_facts *facts)
{
    return facts->encoding == DW_ATE_signed || facts->encoding == DW_ATE_signed_char;
}

bool tag_is_structure(unsigned tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_structure(const struct type_facts *facts)
{
    return tag_is_structure(facts->tag);
}

bool type_is_reference(const struct type_facts *facts)
{
    return facts->tag == DW_TAG_reference_type || facts->tag == DW_TAG_rvalue_reference_type;
}

static bool is_wrapper(unsigned tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

/* A bound is a constant, an expression, or a variable that the compiler made for it. */
static bool read_bound(const struct activation *activation, struct die range, unsigned name, uint64_t *bound)
{
    struct attribute attribute = die_attribute(range, name);
    *bound = attribute.number;
    if (attribute.class == ATTRIBUTE_BLOCK)
        return expression_number(activation, range.unit, attribute.block, bound);
    if (attribute.class != ATTRIBUTE_REFERENCE || activation->reading->steps < LAYER_LIMIT * LAYER_LIMIT)
        return attribute.class == ATTRIBUTE_NUMBER;
    activation->reading->steps -= LAYER_LIMIT * LAYER_LIMIT; /* it may be a circle */
    AUTO_DIE struct die variable = attribute_die(attribute);
    struct contents contents;
    struct value value = variable_locate(activation, variable, &contents);
    struct type_facts facts = type_describe(activation, value.type);
    return value_integer(activation->reading, &value, &facts, bound) == AVAILABLE;
}

static struct type_facts describe(const struct activation *activation, struct type type, unsigned depth);

static void describe_array(const struct activation *activation, struct die array, struct type_facts *facts,
                           unsigned depth)
{
    unsigned dimensions = 0;
    FOR_EACH_CHILD (range, array) {
        if (die_tag(range) != DW_TAG_subrange_type || dimensions++ != facts->type.dimension)
            continue;
        uint64_t bound;
        if (read_bound(activation, range, DW_AT_count, &bound))
            facts->count = bound;
        else if (read_bound(activation, range, DW_AT_upper_bound, &bound))
            facts->count = arch_wrap(activation->reading->arch, bound + 1 - die_number(range, DW_AT_lower_bound, 0));
        else
            facts->is_incomplete = true;
    }
    if (facts->type.dimension + 1 < dimensions) {
        facts->target = facts->type;
        facts->target.dimension++;
    }
    struct type_facts element = describe(activation, facts->target, depth + 1);
    /* An array that contains itself comes to the limit on layers, where there is no tag. */
    facts->is_incomplete |= element.is_incomplete || !element.tag;
    facts->size = facts->count * element.size;
}

/* An enumeration with no type of its own is signed if it has to be. */
static unsigned encoding_of_enumeration(const struct activation *activation, struct die die, struct type_facts *facts,
                                        unsigned depth)
{
    if (facts->has_target) {
        struct type_facts underlying = describe(activation, facts->target, depth + 1);
        facts->size = facts->size ? facts->size : underlying.size;
        return underlying.encoding;
    }
    FOR_EACH_CHILD (enumerator, die)
        if ((int64_t)die_number(enumerator, DW_AT_const_value, 0) < 0)
            return DW_ATE_signed;
    return DW_ATE_unsigned;
}

/* C's wide characters are only typedefs. */
static const char *wide_prefix(const char *name, uint64_t size)
{
    static const char *const names[][2] = {{"wchar_t", "L"}, {"char16_t", "u"}, {"char32_t", "U"}};
    for (size_t i = 0; name && (size == 2 || size == 4) && i < COUNT_OF(names); i++)
        if (strcmp(name, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

static struct type_facts describe_entry(const struct activation *activation, struct type type, struct die die,
                                        unsigned depth)
{
    struct type_facts facts = {.type = type,
                               .tag = die_tag(die),
                               .size = die_number(die, DW_AT_byte_size, 0),
                               .encoding = (unsigned)die_number(die, DW_AT_encoding, 0),
                               .name = die_string(die, DW_AT_name),
                               .target = type_at(die_attribute(die, DW_AT_type))};
    facts.has_target = facts.target.unit;
    bool is_narrow =
        facts.size == 1 && (facts.encoding == DW_ATE_signed_char || facts.encoding == DW_ATE_unsigned_char);
    if (facts.tag == DW_TAG_base_type)
        facts.prefix = is_narrow ? "" : wide_prefix(facts.name, facts.size);
    else if (facts.tag == DW_TAG_pointer_type || type_is_reference(&facts) || facts.tag == DW_TAG_unspecified_type)
        facts.size = facts.size ? facts.size : die.unit->address_size;
    else if (facts.tag == DW_TAG_array_type)
        describe_array(activation, die, &facts, depth);
    else if (facts.tag == DW_TAG_enumeration_type)
        facts.encoding = encoding_of_enumeration(activation, die, &facts, depth);
    else if (tag_is_structure(facts.tag) && (facts.is_incomplete = die_number(die, DW_AT_declaration, 0)) &&
             (type = type_definition(activation, &facts)).unit)
        return describe(activation, type, depth + 1);
    return facts;
}

static struct type_facts describe(const struct activation *activation, struct type type, unsigned depth)
{
    if (type.indirection > 0) {
        struct type target = {type.unit, type.offset, type.dimension, type.indirection - 1};
        return (struct type_facts){type, DW_TAG_pointer_type, activation->reading->arch->address_size, .target = target,
                                   .has_target = true};
    }
    if (!type.unit)
        return (struct type_facts){type, DW_TAG_base_type, sizeof(uint64_t), .encoding = DW_ATE_signed};
    AUTO_DIE struct die die = depth < LAYER_LIMIT ? unit_die_at(type.unit, type.offset) : (struct die){0};
    unsigned tag = die_tag(die);
    struct type inner = type_at(die_attribute(die, is_wrapper(tag) ? DW_AT_type : DW_AT_signature));
    if (!inner.unit)
        return !tag || is_wrapper(tag) ? (struct type_facts){.type = type}
                                       : describe_entry(activation, type, die, depth);
    struct type_facts facts = describe(activation, inner, depth + 1);
    facts.is_volatile |= tag == DW_TAG_volatile_type;
    if (tag == DW_TAG_typedef && facts.tag == DW_TAG_base_type && !facts.prefix)
        facts.prefix = wide_prefix(die_string(die, DW_AT_name), facts.size);
    return facts;
}

struct type_facts type_describe(const struct activation *activation, struct type type)
{
    return describe(activation, type, 0);
}

/* DWARF 2 gives a constant as an expression that adds it. A virtual base's reads the object's table of methods. */
static bool read_member_offset(const struct activation *activation, const struct value *whole, struct die member,
                               uint64_t *offset)
{
    struct attribute place = die_attribute(member, DW_AT_data_member_location);
    *offset = place.number;
    if (place.class != ATTRIBUTE_BLOCK)
        return true;
    struct cursor code = cursor_make(place.block, false);
    bool adds = cursor_u8(&code) == DW_OP_plus_uconst;
    *offset = cursor_uleb(&code);
    if (adds && cursor_left(&code) == 0 && !code.failed)
        return true;
    if (whole->contents || !expression_from(activation, member.unit, place.block, whole->address, offset))
        return false;
    *offset -= whole->address;
    return true;
}

bool value_member(const struct activation *activation, const struct value *whole, struct die member, struct value *part)
{
    uint64_t offset;
    unsigned tag = die_tag(member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || die_number(member, DW_AT_declaration, 0) ||
        !read_member_offset(activation, whole, member, &offset))
        return false;
    *part =
        (struct value){type_of(member), whole->contents, .bit_size = (unsigned)die_number(member, DW_AT_bit_size, 0)};
    uint64_t bit = offset * 8 + die_number(member, DW_AT_data_bit_offset, 0);
    /* Before DWARF 4, a field is placed by its distance from the high end of a word. */
    struct attribute from_top = die_attribute(member, DW_AT_bit_offset);
    if (from_top.class && activation->reading->arch->big_endian)
        bit += from_top.number;
    else if (from_top.class)
        bit += 8 * die_number(member, DW_AT_byte_size, type_describe(activation, part->type).size) - from_top.number -
               part->bit_size;
    part->address = whole->address + (uint64_t)((int64_t)bit >> 3);
    part->bit_offset = bit % 8;
    return true;
}
#endif
