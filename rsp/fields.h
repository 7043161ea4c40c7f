/* Reading and writing the fields of a packet. Payloads are plain bytes here: the framer does all escaping. */
#pragma once

#include "base/buffer.h"

/* The unread part of a payload. A field that is missing or malformed gives zero and sets `failed`, which stays set. */
struct rsp_scan {
    const char *at;
    const char *end;
    bool failed;
};

static inline struct rsp_scan rsp_scan_make(const void *payload, size_t size)
{
    return (struct rsp_scan){.at = payload, .end = size ? (const char *)payload + size : payload};
}

static inline size_t rsp_scan_left(const struct rsp_scan *scan)
{
    return scan->failed ? 0 : (size_t)(scan->end - scan->at);
}

/* Whether everything was read, and nothing failed. */
static inline bool rsp_scan_done(const struct rsp_scan *scan)
{
    return !scan->failed && scan->at == scan->end;
}

/* Passes `text` if it comes next. */
bool rsp_scan_accept(struct rsp_scan *scan, const char *text);

/* Passes `text`, or fails. */
void rsp_scan_expect(struct rsp_scan *scan, const char *text);

/* Whether exactly `text` is left. */
bool rsp_scan_is(const struct rsp_scan *scan, const char *text);

/* One or more digits that fit 64 bits. The signed form takes a leading '-'. */
uint64_t rsp_scan_hex(struct rsp_scan *scan);
int64_t rsp_scan_signed_hex(struct rsp_scan *scan);
uint64_t rsp_scan_decimal(struct rsp_scan *scan);

/* What lies before the next `separator`, which is passed too; without one, everything that is left. */
struct rsp_scan rsp_scan_field(struct rsp_scan *scan, char separator);

/* Everything that is left. */
struct span rsp_scan_rest(struct rsp_scan *scan);

/* Exactly `size` bytes, as pairs of hex digits. */
void rsp_scan_hex_bytes(struct rsp_scan *scan, void *bytes, size_t size);

/* Appends pairs of hex digits to `out` for as long as there are any. Out of memory is a failure too. */
void rsp_scan_hex_buffer(struct rsp_scan *scan, struct buffer *out);

/* As above, into a new string that the caller frees. NULL on failure, which includes a NUL among the bytes. */
char *rsp_scan_hex_string(struct rsp_scan *scan);

/* 0 to 15, or -1. */
int rsp_hex_digit(char c);

void rsp_put_hex(struct buffer *out, const void *bytes, size_t size);
void rsp_put_hex_string(struct buffer *out, const char *string);

/* A number in hex without leading zeros; much cheaper than printf. */
void rsp_put_number(struct buffer *out, uint64_t value);
