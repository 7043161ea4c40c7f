/* Numbers, characters and strings as text, spelled as gdb spells them. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "arch/register_table.h"
#include "base/text.h"

#include <dwarf.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    REPEAT_THRESHOLD = 10,
};

/* A character beyond ASCII is kept as it is if it would be safe on a terminal. */
static bool add_if_safe(const char *character, struct buffer *out)
{
    AUTO_BUFFER struct buffer escaped = {0};
    text_escape_terminal(&escaped, character);
    bool is_safe = strcmp(buffer_string(&escaped), character) == 0;
    buffer_add_string(out, is_safe ? character : "");
    return is_safe;
}

static bool add_as_utf8(uint32_t character, struct buffer *out)
{
    char bytes[5] = "";
    unsigned length = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (unsigned i = 0; i < length; i++)
        bytes[i] = (char)(i ? 0x80 | (character >> 6 * (length - 1 - i) & 0x3f)
                            : 0xf00 >> length | character >> 6 * (length - 1));
    return character >= 0x80 && character <= 0x10ffff && add_if_safe(bytes, out);
}

static void add_character(uint32_t character, size_t width, char quote, struct buffer *out)
{
    static const char special[] = "\a\b\f\n\r\t\v\\", letters[] = "abfnrtv\\";
    const char *found = character && character <= '~' ? strchr(special, (int)character) : NULL;
    if (found || character == (uint8_t)quote)
        buffer_printf(out, "\\%c", found ? letters[found - special] : quote);
    else if (character >= ' ' && character <= '~')
        buffer_add_char(out, (char)character);
    else if (width == 1 || !add_as_utf8(character, out))
        buffer_printf(out, character <= 0777 ? "\\%03" PRIo32 : "\\x%" PRIx32, character);
}

static uint32_t character_at(struct characters text, size_t index)
{
    return (uint32_t)bytes_load(text.bytes.data + index * text.width, text.width, text.big_endian);
}

/* Gives how many elements it took, which is more than one for UTF-8. */
static size_t add_next(struct characters text, size_t index, struct buffer *out)
{
    char bytes[5] = "";
    uint32_t first = character_at(text, index);
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (text.width == 1 && first >= 0xc2 && length <= text.bytes.size - index &&
        add_if_safe(memcpy(bytes, text.bytes.data + index, length), out))
        return length;
    add_character(first, text.width, '"', out);
    return 1;
}

void format_string(struct characters text, bool goes_on, struct buffer *out)
{
    size_t count = text.bytes.size / text.width;
    bool is_open = count == 0;
    buffer_printf(out, "%s%s", text.prefix, is_open ? "\"" : "");
    for (size_t at = 0, length; at < count; at += length) {
        for (length = 1; at + length < count && character_at(text, at + length) == character_at(text, at);)
            length++;
        bool repeats = length > REPEAT_THRESHOLD;
        if (repeats || !is_open)
            buffer_printf(out, "%s%s%c", is_open ? "\"" : "", at ? ", " : "", repeats ? '\'' : '"');
        is_open = !repeats;
        if (repeats) {
            add_character(character_at(text, at), text.width, '\'', out);
            buffer_printf(out, "' <repeats %zu times>", length);
        } else {
            length = add_next(text, at, out);
        }
    }
    buffer_printf(out, "%s%s", is_open ? "\"" : "", goes_on ? "..." : "");
}

long double extended_float(const uint8_t bytes[10])
{
    enum {
        EXPONENT_MASK = 0x7fff,
        BIAS = 16383 + 63,
    };
    uint64_t significand = bytes_load(bytes, 8, false);
    int exponent = (int)bytes_load(bytes + 8, 2, false) & EXPONENT_MASK;
    long double magnitude = ldexpl((long double)significand, MAX(exponent, 1) - BIAS);
    if (exponent == EXPONENT_MASK)
        magnitude = significand << 1 ? NAN : INFINITY;
    return bytes[9] & 0x80 ? -magnitude : magnitude;
}

static bool has_extended_floats(const struct unspool_arch *arch)
{
    for (size_t i = 0; i < arch->feature_count; i++)
        for (size_t n = 0; n < arch->features[i].count; n++)
            if (arch->features[i].registers[n].bits == 80)
                return true;
    return false;
}

static void format_raw(const uint8_t *bytes, size_t size, bool big_endian, struct buffer *out)
{
    buffer_add_string(out, "0x");
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%02x", bytes[big_endian ? i : size - 1 - i]);
}

static void format_float(const struct unspool_arch *arch, const char *name, const uint8_t *bytes, size_t size,
                         struct buffer *out)
{
    if (size == sizeof(float) || size == sizeof(double)) {
        union {
            uint32_t bits;
            float value;
        } narrow = {(uint32_t)bytes_load(bytes, size, arch->big_endian)};
        union {
            uint64_t bits;
            double value;
        } wide = {bytes_load(bytes, size, arch->big_endian)};
        double value = size == sizeof narrow ? narrow.value : wide.value;
        if (isnan(value))
            buffer_printf(out, "%snan(0x%" PRIx64 ")", signbit(value) ? "-" : "",
                          zero_extend(wide.bits, size == sizeof narrow ? 23 : 52));
        else
            buffer_printf(out, "%.*g", size == sizeof narrow ? 9 : 17, value);
    } else if (size >= 10 && name && strstr(name, "long double") && has_extended_floats(arch)) {
        buffer_printf(out, "%.21Lg", extended_float(bytes));
    } else {
        buffer_add_string(out, "<a float with the bits ");
        format_raw(bytes, size, arch->big_endian, out);
        buffer_add_char(out, '>');
    }
}

/* By long division, since the host may have no integer so wide. */
static void format_wide_integer(const uint8_t *bytes, size_t size, bool is_signed, bool big_endian, struct buffer *out)
{
    uint8_t number[32];
    char digits[3 * sizeof number], *first = digits + sizeof digits;
    bool is_negative = is_signed && bytes[big_endian ? 0 : size - 1] >= 0x80;
    for (size_t i = 0, carry = is_negative; i < size; i++, carry >>= 8) {
        carry += (uint8_t)(bytes[big_endian ? size - 1 - i : i] ^ (is_negative ? 0xff : 0));
        number[i] = (uint8_t)carry;
    }
    for (unsigned rest = 1; rest;) {
        unsigned remainder = rest = 0;
        for (size_t i = size; i-- > 0; remainder %= 10) {
            remainder = remainder << 8 | number[i];
            rest |= number[i] = (uint8_t)(remainder / 10);
        }
        *--first = (char)('0' + remainder);
    }
    buffer_printf(out, "%s%.*s", is_negative ? "-" : "", (int)(digits + sizeof digits - first), first);
}

void format_number(const struct unspool_arch *arch, const struct type_facts *facts, const uint8_t *bytes,
                   struct buffer *out)
{
    size_t size = (size_t)facts->size;
    uint64_t low = bytes_load(bytes, MIN(size, sizeof low), arch->big_endian);
    if (facts->encoding == DW_ATE_float) {
        format_float(arch, facts->name, bytes, size, out);
    } else if (facts->encoding == DW_ATE_complex_float) {
        format_float(arch, facts->name, bytes, size / 2, out);
        buffer_add_string(out, " + ");
        format_float(arch, facts->name, bytes + size / 2, size / 2, out);
        buffer_add_char(out, 'i');
    } else if (facts->encoding == DW_ATE_boolean && low <= 1) {
        buffer_add_string(out, low ? "true" : "false");
    } else if (facts->encoding == DW_ATE_decimal_float || facts->encoding == DW_ATE_signed_fixed ||
               facts->encoding == DW_ATE_unsigned_fixed) {
        format_raw(bytes, size, arch->big_endian, out);
    } else {
        format_wide_integer(bytes, size, type_is_signed(facts), arch->big_endian, out);
    }
    if (facts->prefix) {
        buffer_printf(out, " %s'", facts->prefix);
        add_character((uint32_t)low, size, '\'', out);
        buffer_add_char(out, '\'');
    }
}

/* An enumeration whose values are single bits is taken for a set of flags. */
void format_enumerator(struct reading *reading, const struct type_facts *facts, uint64_t number, struct buffer *out)
{
    AUTO_DIE struct die type = unit_die_at(facts->type.unit, facts->type.offset);
    AUTO_BUFFER struct buffer flags = {0}, scopes = {0};
    bool is_scope = facts->name && die_number(type, DW_AT_enum_class, 0);
    buffer_printf(&scopes, "%s%s", type_name(reading, facts->type, is_scope), is_scope ? "::" : "");
    unsigned width = (unsigned)MIN(facts->size, sizeof number) * 8;
    uint64_t rest = number;
    bool has_only_flags = true;
    FOR_EACH_CHILD (enumerator, type) {
        uint64_t value = die_number(enumerator, DW_AT_const_value, 0);
        const char *name = die_tag(enumerator) == DW_TAG_enumerator ? die_string(enumerator, DW_AT_name) : NULL;
        if (name && zero_extend(value, width) == zero_extend(number, width)) {
            buffer_printf(out, "%s%s", buffer_string(&scopes), name);
            return;
        }
        has_only_flags &= (value & (value - 1)) == 0;
        if (name && (rest & value))
            buffer_printf(&flags, "%s%s%s", flags.size ? " | " : "", buffer_string(&scopes), name);
        rest &= ~value;
    }
    if (!has_only_flags || number == 0 || (int64_t)number < 0)
        buffer_printf(out, type_is_signed(facts) ? "%" PRId64 : "%" PRIu64, number);
    else if (rest)
        buffer_printf(out, "(%s%sunknown: 0x%" PRIx64 ")", buffer_string(&flags), flags.size ? " | " : "", rest);
    else
        buffer_printf(out, "(%s)", buffer_string(&flags));
}
#endif
