#include "target/dump/serial_log.h"

#include "base/sorted.h"
#include "rsp/fields.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    ESCAPE = 0x1b,
};

/* Keeps ASCII alone, which is all that a dump is written in. A byte order mark and UTF-16's zeros go with the rest. */
static size_t copy_ascii(char *out, struct span bytes)
{
    static const char escape_picture[] = "\u241b"; /* what some monitors print in place of the character */
    size_t size = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (bytes.size - i >= 3 && memcmp(bytes.data + i, escape_picture, 3) == 0)
            out[size++] = ESCAPE;
        else if (byte == '\t' || byte == 0xa0)
            out[size++] = ' ';
        else if ((byte >= ' ' && byte < 0x7f) || byte == '\r' || byte == '\n' || byte == ESCAPE)
            out[size++] = (char)byte;
    }
    return size;
}

/* A control sequence is ESC [, parameters, and a letter. */
static char *tidy_line(char *line)
{
    char *out = line;
    for (const char *in = line; *in; in++) {
        if (*in != ESCAPE) {
            *out++ = *in;
        } else if (in[1] == '[') {
            in += 1 + strspn(in + 2, "0123456789;:?");
            in += in[1] != '\0';
        }
    }
    while (out > line && out[-1] == ' ')
        out--;
    *out = '\0';
    return line + strspn(line, " ");
}

bool serial_log_read(struct serial_log *log, struct span bytes)
{
    *log = (struct serial_log){.text = malloc(bytes.size + 1)};
    if (!log->text)
        return false;
    log->text[copy_ascii(log->text, bytes)] = '\0';
    unsigned number = 1;
    for (char *line = log->text, *next; *line; line = next, number++) {
        char *end = line + strcspn(line, "\r\n");
        next = end + strspn(end, "\r");
        next += *next == '\n';
        *end = '\0';
        const char *text = tidy_line(line);
        if (*text && !ARRAY_ADD(&log->lines, (struct log_line){text, number}))
            return false;
    }
    return true;
}

void serial_log_free(struct serial_log *log)
{
    free(log->text);
    free(log->lines.items);
}

const char *log_payload(const char *line, const char *alphabet)
{
    const char *start = line + strlen(line);
    while (start > line && strchr(alphabet, start[-1]))
        start--;
    return start;
}

/* The next character of a prefix that ends at `end`, less its blanks and with a number as one 0. NUL at its end. */
static char next_of_shape(const char **at, const char *end)
{
    while (*at < end && **at == ' ')
        ++*at;
    if (*at == end)
        return '\0';
    if (!isdigit(**at))
        return *(*at)++;
    while (*at < end && isdigit(**at))
        ++*at;
    return '0';
}

const char *log_payload_like(const char *line, const char *model, const char *alphabet)
{
    const char *payload = log_payload(line, alphabet), *model_payload = log_payload(model, alphabet);
    for (char shape = '0'; shape;)
        if ((shape = next_of_shape(&line, payload)) != next_of_shape(&model, model_payload))
            return NULL;
    return *payload ? payload : NULL;
}

static bool end_line(struct log_stream *stream)
{
    stream->bytes.failed |= !ARRAY_ADD(&stream->line_ends, stream->bytes.size);
    return true;
}

bool log_stream_add_hex(struct log_stream *stream, const char *text)
{
    size_t length = strlen(text);
    if (length == 0 || length % 2 != 0 || strspn(text, HEX_DIGITS) != length)
        return false;
    struct rsp_scan scan = rsp_scan_make(text, length);
    rsp_scan_hex_buffer(&scan, &stream->bytes);
    return end_line(stream);
}

bool log_stream_add_base64(struct log_stream *stream, const char *text)
{
    size_t length = strlen(text), digits = strcspn(text, "=");
    if (length == 0 || length % 4 != 0 || length - digits > 2 || strspn(text + digits, "=") != length - digits ||
        strspn(text, BASE64_DIGITS) != length)
        return false;
    static const char alphabet[] = BASE64_DIGITS;
    unsigned bits = 0;
    for (size_t i = 0; i < digits; i++) {
        bits = bits << 6 | (unsigned)(strchr(alphabet, text[i]) - alphabet);
        if (i % 4 != 0)
            buffer_add_char(&stream->bytes, (char)(bits >> (6 - 2 * (i % 4))));
    }
    return end_line(stream);
}

size_t log_stream_line_before(const struct log_stream *stream, uint64_t offset)
{
    size_t count = ARRAY_COUNT_UP_TO(&stream->line_ends, offset);
    if (count == 0 || stream->line_ends.items[count - 1] != offset)
        return 0;
    return (size_t)(offset - (count > 1 ? stream->line_ends.items[count - 2] : 0));
}

void log_stream_free(struct log_stream *stream)
{
    buffer_free(&stream->bytes);
    free(stream->line_ends.items);
}
