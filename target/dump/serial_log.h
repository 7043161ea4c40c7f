/* Text as a terminal program saves it: any line ending, colours, and a timestamp or a logger's tag before each line. */
#pragma once

#include "base/buffer.h"

enum {
    SERIAL_LOG_SIZE_LIMIT = 256 << 20,
};

struct log_line {
    const char *text; /* printable, with no blank at either end; never empty */
    unsigned number;  /* from 1, as an editor counts */
};

struct serial_log {
    char *text;
    ARRAY(struct log_line) lines;
};

/* False when out of memory. Free the log whatever the result. */
MUST_CHECK bool serial_log_read(struct serial_log *log, struct span bytes);
void serial_log_free(struct serial_log *log);

#define AUTO_LOG __attribute__((cleanup(serial_log_free)))

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* The run of `alphabet` that ends a line. What comes before it is the line's prefix. */
const char *log_payload(const char *line, const char *alphabet);

/* The same, if the line has the kind of prefix that `model` has, whatever its numbers; otherwise NULL. This tells a
 * dump's lines from those that other code printed between them. */
const char *log_payload_like(const char *line, const char *model, const char *alphabet);

/* The bytes that a dump's lines spell. Its writer starts a new line for each thing that it writes, so the places where
 * lines end show where one was lost. A dump that was saved as binary has none. */
struct log_stream {
    struct buffer bytes;
    ARRAY(uint64_t) line_ends;
    bool has_end_mark; /* the writer said that it had finished */
};

/* Each adds one line, or nothing and gives false if `text` is not wholly in that encoding. */
bool log_stream_add_hex(struct log_stream *stream, const char *text);
bool log_stream_add_base64(struct log_stream *stream, const char *text);

/* The size of the line that ends at `offset`; 0 if none does. */
size_t log_stream_line_before(const struct log_stream *stream, uint64_t offset);

/* Whether a line of exactly `size` bytes starts at `offset`. */
static inline bool log_stream_has_line(const struct log_stream *stream, uint64_t offset, size_t size)
{
    return log_stream_line_before(stream, offset + size) == size;
}

void log_stream_free(struct log_stream *stream);

#define AUTO_STREAM __attribute__((cleanup(log_stream_free)))

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
