#include "rsp/fields.h"

#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

int rsp_hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

bool rsp_scan_accept(struct rsp_scan *scan, const char *text)
{
    size_t size = strlen(text);
    if (size == 0)
        return !scan->failed;
    if (size > rsp_scan_left(scan) || memcmp(scan->at, text, size) != 0)
        return false;
    scan->at += size;
    return true;
}

void rsp_scan_expect(struct rsp_scan *scan, const char *text)
{
    if (!rsp_scan_accept(scan, text))
        scan->failed = true;
}

bool rsp_scan_is(const struct rsp_scan *scan, const char *text)
{
    struct rsp_scan copy = *scan;
    return rsp_scan_accept(&copy, text) && rsp_scan_done(&copy);
}

static uint64_t scan_number(struct rsp_scan *scan, int base)
{
    const char *start = scan->at;
    uint64_t value = 0;
    for (int digit; rsp_scan_left(scan) && (digit = rsp_hex_digit(*scan->at)) >= 0 && digit < base; scan->at++)
        if (__builtin_mul_overflow(value, base, &value) || __builtin_add_overflow(value, digit, &value))
            scan->failed = true;
    if (scan->at == start)
        scan->failed = true;
    return scan->failed ? 0 : value;
}

uint64_t rsp_scan_hex(struct rsp_scan *scan)
{
    return scan_number(scan, 16);
}

int64_t rsp_scan_signed_hex(struct rsp_scan *scan)
{
    bool negative = rsp_scan_accept(scan, "-");
    uint64_t value = rsp_scan_hex(scan);
    return (int64_t)(negative ? -value : value);
}

uint64_t rsp_scan_decimal(struct rsp_scan *scan)
{
    return scan_number(scan, 10);
}

struct rsp_scan rsp_scan_field(struct rsp_scan *scan, char separator)
{
    struct rsp_scan field = *scan;
    size_t left = rsp_scan_left(scan);
    const char *found = left ? memchr(scan->at, separator, left) : NULL;
    if (found)
        field.end = found;
    scan->at = found ? found + 1 : scan->end;
    return field;
}

struct span rsp_scan_rest(struct rsp_scan *scan)
{
    struct span rest = {(const uint8_t *)scan->at, rsp_scan_left(scan)};
    scan->at = scan->end;
    return rest;
}

void rsp_scan_hex_bytes(struct rsp_scan *scan, void *bytes, size_t size)
{
    uint8_t *out = bytes;
    if (size > rsp_scan_left(scan) / 2)
        scan->failed = true;
    for (size_t i = 0; i < size && !scan->failed; i++, scan->at += 2) {
        int high = rsp_hex_digit(scan->at[0]), low = rsp_hex_digit(scan->at[1]);
        scan->failed = (high | low) < 0;
        out[i] = (uint8_t)(high * 16 + low);
    }
    if (scan->failed && size)
        memset(out, 0, size);
}

void rsp_scan_hex_buffer(struct rsp_scan *scan, struct buffer *out)
{
    size_t digits = 0, left = rsp_scan_left(scan);
    while (digits < left && rsp_hex_digit(scan->at[digits]) >= 0)
        digits++;
    char *bytes = digits % 2 ? NULL : buffer_extend(out, digits / 2);
    if (bytes)
        rsp_scan_hex_bytes(scan, bytes, digits / 2);
    else
        scan->failed = true;
}

char *rsp_scan_hex_string(struct rsp_scan *scan)
{
    struct buffer text = {0};
    rsp_scan_hex_buffer(scan, &text);
    if (!scan->failed && strlen(text.data) == text.size)
        return text.data;
    scan->failed = true;
    buffer_free(&text);
    return NULL;
}

/* Eight nibbles, one to a byte, as digits. */
static inline uint64_t nibbles_to_digits(uint64_t nibbles)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t letters = ((nibbles + 6 * ones) >> 4) & ones;
    return nibbles + '0' * ones + letters * ('a' - '0' - 10);
}

/* The eight digits of four bytes, in memory order. */
static inline uint64_t digits_of(uint32_t word)
{
    const uint64_t low = UINT64_C(0x000f000f000f000f);
    uint64_t spread = word;
    spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
    spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        return nibbles_to_digits(((spread >> 4) & low) << 8 | (spread & low));
    return nibbles_to_digits(((spread >> 4) & low) | (spread & low) << 8);
}

void rsp_put_hex(struct buffer *out, const void *bytes, size_t size)
{
    const uint8_t *in = bytes;
    char *text = buffer_extend(out, size * 2);
    if (!text)
        return;
    size_t i = 0;
    for (uint32_t word; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, in + i, sizeof word);
        uint64_t digits = digits_of(word);
        memcpy(text + 2 * i, &digits, sizeof digits);
    }
    for (; i < size; i++) {
        text[2 * i] = hex_digits[in[i] >> 4];
        text[2 * i + 1] = hex_digits[in[i] & 15];
    }
}

void rsp_put_hex_string(struct buffer *out, const char *string)
{
    rsp_put_hex(out, string, strlen(string));
}

void rsp_put_number(struct buffer *out, uint64_t value)
{
    char text[16];
    size_t start = sizeof text;
    do {
        text[--start] = hex_digits[value & 15];
        value >>= 4;
    } while (value);
    buffer_add(out, text + start, sizeof text - start);
}
