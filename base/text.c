#include "base/text.h"

#include "base/fixed_text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    NOT_UTF8 = 0x110000,
};

static const char replacement_character[] = "\xef\xbf\xbd";

/* The C library's decoder follows the locale, which a static server does not have and JSON does not obey. */
static uint32_t next_character(const uint8_t *text, size_t *length)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *length = 1;
    if (text[0] < 0x80)
        return text[0];
    size_t size = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (size < 2 || size > 4)
        return NOT_UTF8;
    uint32_t character = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        character = character << 6 | (text[i] & 0x3f);
    }
    if (character < smallest[size] || character >= NOT_UTF8 || (character >= 0xd800 && character < 0xe000))
        return NOT_UTF8;
    *length = size;
    return character;
}

static bool is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

/* Most of a name or path, which no format escapes. */
static bool is_plain(uint8_t c)
{
    return (c >= '(' && c < '<') || (c > '>' && c < 0x7f && c != '\\');
}

/* Writes a stand-in for the character and returns true, or returns false to have it copied. */
typedef bool escaper(struct buffer *out, uint32_t character, struct span bytes);

static void escape(struct buffer *out, const char *text, escaper *substitute)
{
    while (*text) {
        size_t plain = 0;
        while (is_plain((uint8_t)text[plain]))
            plain++;
        buffer_add(out, text, plain);
        text += plain;
        if (!*text)
            break;
        struct span bytes = {(const uint8_t *)text, 0};
        uint32_t character = next_character(bytes.data, &bytes.size);
        if (!substitute(out, character, bytes))
            buffer_add(out, bytes.data, bytes.size);
        text += bytes.size;
    }
}

/* A crash handler escapes text too, into a buffer that has the room, so printf is out of bounds. */
static void add_code(struct buffer *out, const char *prefix, uint32_t code, bool is_wide)
{
    char text[8];
    struct fixed_text line = fixed_text_begin(text, sizeof text);
    fixed_text_add(&line, is_wide ? "%s%04x" : "%s%02x", prefix, code);
    buffer_add_string(out, text);
}

static bool substitute_terminal(struct buffer *out, uint32_t character, struct span bytes)
{
    if (character != NOT_UTF8 && !is_control(character))
        return false;
    for (size_t i = 0; i < bytes.size; i++)
        add_code(out, "\\x", bytes.data[i], false);
    return true;
}

static bool substitute_json(struct buffer *out, uint32_t character, struct span bytes)
{
    if (character == NOT_UTF8)
        buffer_add_string(out, replacement_character);
    else if (character == '"' || character == '\\')
        buffer_add(out, (char[]){'\\', (char)bytes.data[0]}, 2);
    else if (is_control(character))
        add_code(out, "\\u", character, true);
    else
        return false;
    return true;
}

static bool substitute_xml(struct buffer *out, uint32_t character, struct span bytes)
{
    if (bytes.size == 1 && character != NOT_UTF8 && strchr("<>&\"'\t\n", (int)character))
        buffer_printf(out, "&#%u;", (unsigned)character);
    else if (character == NOT_UTF8 || character == 0xfffe || character == 0xffff || is_control(character))
        buffer_add_string(out, replacement_character);
    else
        return false;
    return true;
}

void text_escape_terminal(struct buffer *out, const char *text)
{
    escape(out, text, substitute_terminal);
}

void text_escape_json(struct buffer *out, const char *text)
{
    escape(out, text, substitute_json);
}

void text_escape_xml(struct buffer *out, const char *text)
{
    escape(out, text, substitute_xml);
}

bool text_parse_number(const char *text, unsigned base, uint64_t *value)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    /* strtoull alone would take a sign. */
    if (!isxdigit((unsigned char)text[0]))
        return false;
    bool prefixed = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
    char *end;
    errno = 0;
    *value = strtoull(text, &end, prefixed ? 16 : (int)base);
    return errno == 0 && end > text && end[strspn(end, blanks)] == '\0';
}
