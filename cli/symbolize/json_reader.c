#include "cli/symbolize/json_reader.h"

#ifdef HAVE_JANSSON

#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/options.h"

#include <jansson.h>
#include <string.h>
#include <unistd.h>

enum {
    DOCUMENT_LIMIT = 512 << 20,
    PREFIX_LIMIT = 64 << 10,
};

const char json_no_memory[] = "out of memory";
static const char not_utf8[] = "it has NUL bytes, as UTF-16 does; save it as UTF-8";

void json_fail(struct json_reader *reader, const char *error)
{
    if (!json_has_failed(reader))
        buffer_add_string(&reader->error, error);
}

/* The place is built from the inside out, as in "threads[0]: frames[2]: pc: it is malformed". */
PRINTF_LIKE(2) static void place_error(struct json_reader *reader, const char *format, ...)
{
    struct buffer placed = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&placed, format, arguments);
    va_end(arguments);
    buffer_printf(&placed, ": %s", buffer_string(&reader->error));
    buffer_free(&reader->error);
    reader->error = placed;
}

static int next_byte(struct json_reader *reader)
{
    int c = getc_unlocked(reader->file);
    reader->newlines += c == '\n';
    if (c == '\0')
        json_fail(reader, not_utf8);
    return c;
}

/* The next byte that is not white space or a byte-order mark's, left unread. */
static int peek(struct json_reader *reader)
{
    int c;
    while ((c = next_byte(reader)) > 0 && strchr(" \t\r\n\xef\xbb\xbf", c))
        continue;
    return ungetc(c, reader->file);
}

bool json_at_end(struct json_reader *reader)
{
    return peek(reader) == EOF;
}

/* One byte at a time, so that nothing of the next document is taken, or waited for. */
static size_t supply(void *buffer, size_t room, void *context)
{
    (void)room;
    struct json_reader *reader = context;
    int c = next_byte(reader);
    *(char *)buffer = (char)c;
    if (++reader->size > DOCUMENT_LIMIT)
        json_fail(reader, "it is longer than 512 MiB");
    return c != EOF && !json_has_failed(reader);
}

static void refuse_other_text(struct json_reader *reader)
{
    size_t line = reader->newlines;
    AUTO_BUFFER struct buffer text = {0};
    for (int c; text.size < PREFIX_LIMIT && !text.failed && (c = next_byte(reader)) != EOF;)
        buffer_add_char(&text, (char)c);
    reader->newlines = line;
    json_fail(reader, !text.size ? "it ends too soon"
                      : strstr(buffer_string(&text), "\"schema\"")
                          ? "other text, such as a log's prefix, stands before the trace; cut it from each line"
                          : "an object was expected, as unspool bt --json writes");
}

/* Jansson's scanner does not check its allocations, and would go on with a part of the text. */
static void *allocate_or_exit(size_t size)
{
    void *memory = malloc(size);
    if (memory)
        return memory;
    complain("cannot read the trace: %s", json_no_memory);
    _exit(EXIT_UNREADABLE);
}

static json_t *load(struct json_reader *reader)
{
    if (peek(reader) != '{') {
        refuse_other_text(reader);
        return NULL;
    }
    reader->documents++;
    reader->size = 0;
    json_set_alloc_funcs(allocate_or_exit, free);
    json_error_t error;
    json_t *document = json_load_callback(supply, reader, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
    if (!document)
        json_fail(reader, feof(reader->file) ? "it ends too soon" : error.text);
    return document;
}

void json_read_document(struct json_reader *reader, const struct json_member *members, void *into)
{
    json_t *document = reader->value = load(reader);
    if (document)
        json_read_object(reader, members, into);
    else
        place_error(reader, "line %zu", reader->newlines + 1);
    json_decref(document);
}

static void read_member(struct json_reader *reader, const struct json_member *member, json_t *value, void *into)
{
    reader->value = value;
    if (!member->is_array)
        member->read(reader, into);
    else if (!json_is_array(value))
        json_fail(reader, "an array was expected");
    if (json_has_failed(reader))
        place_error(reader, "%s", member->key);
    for (size_t i = 0; member->is_array && i < json_array_size(value) && !json_has_failed(reader); i++) {
        reader->value = json_array_get(value, i);
        if (!json_is_null(reader->value))
            member->read(reader, into);
        if (json_has_failed(reader))
            place_error(reader, "%s[%zu]", member->key, i);
    }
}

void json_read_object(struct json_reader *reader, const struct json_member *members, void *into)
{
    const json_t *object = reader->value;
    if (!json_is_object(object))
        json_fail(reader, "an object was expected");
    for (const struct json_member *member = members; member->key && !json_has_failed(reader); member++) {
        json_t *value = json_object_get(object, member->key);
        if (value && !json_is_null(value))
            read_member(reader, member, value, (char *)into + member->offset);
    }
}

const char *json_text(struct json_reader *reader)
{
    if (!json_is_string(reader->value))
        json_fail(reader, "a string was expected");
    return json_string_value(reader->value);
}

static void read_integer(struct json_reader *reader, struct optional_number *number, unsigned base_of_strings)
{
    const json_t *value = reader->value;
    number->value = (uint64_t)json_integer_value(value);
    number->is_given = json_is_string(value)
                           ? text_parse_number(json_string_value(value), base_of_strings, &number->value)
                           : json_is_integer(value) && json_integer_value(value) >= 0;
    if (!number->is_given)
        json_fail(reader, "a number or an address is malformed");
}

void json_read_number(struct json_reader *reader, void *into)
{
    read_integer(reader, into, 10);
}

void json_read_address(struct json_reader *reader, void *into)
{
    read_integer(reader, into, 16);
}

void json_read_signed(struct json_reader *reader, void *into)
{
    if (!json_is_integer(reader->value))
        json_fail(reader, "a number or an address is malformed");
    *(int32_t *)into = (int32_t)json_integer_value(reader->value);
}

void json_read_flag(struct json_reader *reader, void *into)
{
    *(bool *)into = json_is_true(reader->value);
    if (!json_is_boolean(reader->value))
        json_fail(reader, "true or false was expected");
}

void json_read_string(struct json_reader *reader, void *into)
{
    const char *text = json_text(reader);
    if (text && !(*(char **)into = strdup(text)))
        json_fail(reader, json_no_memory);
}

#endif
