#include "cli/symbolize/json_reader.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum {
    DEPTH_LIMIT = 64,
    TEXT_LIMIT = 16 << 20,
    REPLACEMENT_CHARACTER = 0xfffd,
};

const char json_no_memory[] = "out of memory";

void json_fail(struct json_reader *reader, const char *error)
{
    if (!reader->error)
        reader->error = error;
}

static int next(struct json_reader *reader)
{
    return reader->error ? EOF : getc_unlocked(reader->file);
}

/* The next character that is not white space, left unread. Some editors begin a file with a byte-order mark. */
static int peek(struct json_reader *reader)
{
    int c;
    while ((c = next(reader)) == ' ' || c == '\n' || c == '\r' || c == '\t' ||
           (reader->depth == 0 && (c == 0xef || c == 0xbb || c == 0xbf)))
        reader->newlines += c == '\n';
    return ungetc(c, reader->file);
}

static bool take_if(struct json_reader *reader, int wanted)
{
    return peek(reader) == wanted && next(reader);
}

static void expect(struct json_reader *reader, int wanted, const char *error)
{
    if (!take_if(reader, wanted))
        json_fail(reader, peek(reader) == EOF ? "it ends too soon" : error);
}

bool json_at_end(struct json_reader *reader)
{
    return peek(reader) == EOF;
}

static unsigned read_code_unit(struct json_reader *reader)
{
    char digits[5] = "";
    for (size_t i = 0; i < 4; i++)
        digits[i] = (char)next(reader);
    uint64_t unit = 0;
    if (strspn(digits, "0123456789abcdefABCDEF") != 4 || !text_parse_number(digits, 16, &unit))
        json_fail(reader, "a \\u escape lacks its four digits");
    return (unsigned)unit;
}

static void add_utf8(struct buffer *out, unsigned point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned tails = (unsigned)(point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buffer_add_char(out, (char)(leads[tails] | point >> 6 * tails));
    while (tails--)
        buffer_add_char(out, (char)(0x80 | (point >> 6 * tails & 0x3f)));
}

/* `high` holds the first half of a surrogate pair until the second comes. */
static void read_escape(struct json_reader *reader, unsigned *high)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int c = next(reader);
    const char *letter = c > 0 ? strchr(letters, c) : NULL;
    unsigned unit = letter ? (unsigned)meanings[letter - letters] : 0;
    if (c == 'u')
        unit = read_code_unit(reader);
    else if (!letter)
        json_fail(reader, "a string has an unknown escape");

    bool is_low = unit >> 10 == 0xdc00 >> 10;
    if (unit >> 10 == 0xd800 >> 10)
        *high = unit;
    else if (is_low && *high)
        add_utf8(&reader->text, 0x10000 + ((*high & 0x3ff) << 10 | (unit & 0x3ff)));
    else
        add_utf8(&reader->text, is_low || unit == 0 ? REPLACEMENT_CHARACTER : unit);
}

static void read_string(struct json_reader *reader)
{
    expect(reader, '"', "a string was expected");
    buffer_truncate(&reader->text, 0);
    unsigned high = 0;
    for (int c; (c = next(reader)) != '"' && !reader->error;) {
        if (c == EOF)
            json_fail(reader, "it ends too soon");
        else if (c < ' ')
            json_fail(reader, "a string has a control character");
        else if (reader->text.size > TEXT_LIMIT)
            json_fail(reader, "a string is longer than 16 MiB");
        else if (c == '\\')
            read_escape(reader, &high);
        else
            buffer_add_char(&reader->text, (char)c);
        if (reader->text.failed)
            json_fail(reader, json_no_memory);
    }
}

static void read_word(struct json_reader *reader)
{
    buffer_truncate(&reader->text, 0);
    int c;
    while ((isalnum(c = next(reader)) || c == '-' || c == '+' || c == '.') && reader->text.size < TEXT_LIMIT &&
           !reader->text.failed)
        buffer_add_char(&reader->text, (char)c);
    ungetc(c, reader->file);
    if (reader->text.failed)
        json_fail(reader, json_no_memory);
    const char *word = buffer_string(&reader->text);
    if (!isdigit((unsigned char)word[word[0] == '-']) && strcmp(word, "null") != 0 && strcmp(word, "true") != 0 &&
        strcmp(word, "false") != 0)
        json_fail(reader, c == EOF ? "it ends too soon" : "a string or a number was expected");
}

const char *json_scalar(struct json_reader *reader)
{
    bool is_string = reader->is_string = peek(reader) == '"';
    (is_string ? read_string : read_word)(reader);
    reader->expects_comma = true;
    const char *text = buffer_string(&reader->text);
    return reader->error || (!is_string && strcmp(text, "null") == 0) ? NULL : text;
}

bool json_enter(struct json_reader *reader, char bracket)
{
    if (reader->depth && peek(reader) == 'n' && !json_scalar(reader))
        return false;
    expect(reader, bracket, bracket == '{' ? "an object was expected" : "an array was expected");
    if (++reader->depth > DEPTH_LIMIT)
        json_fail(reader, "it is nested more than 64 deep");
    reader->expects_comma = false;
    return !reader->error;
}

static bool next_before(struct json_reader *reader, char closer)
{
    if (take_if(reader, closer)) {
        reader->depth--;
        reader->expects_comma = true;
        return false;
    }
    if (reader->expects_comma)
        expect(reader, ',', "a comma was expected");
    return !reader->error;
}

const char *json_next_member(struct json_reader *reader)
{
    if (!next_before(reader, '}'))
        return NULL;
    read_string(reader);
    expect(reader, ':', "a colon was expected");
    return reader->error ? NULL : buffer_string(&reader->text);
}

bool json_next_item(struct json_reader *reader)
{
    return next_before(reader, ']');
}

void json_skip(struct json_reader *reader)
{
    int c = peek(reader);
    if (c != '{' && c != '[')
        json_scalar(reader);
    else if (json_enter(reader, (char)c))
        while (c == '{' ? json_next_member(reader) != NULL : json_next_item(reader))
            json_skip(reader);
}
