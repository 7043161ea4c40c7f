/* Attributes and one-line helpers that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define BIT(n) (UINT64_C(1) << (n))

/* Declares `index` and runs it over the set bits of `mask`, lowest first. */
#define FOR_EACH_BIT(index, mask)                   \
    for (uint64_t index##_rest = (mask), index = 0; \
         index##_rest && ((index = (uint64_t)__builtin_ctzll(index##_rest)), 1); index##_rest &= index##_rest - 1)

/* Bytes that someone else owns. */
struct span {
    const uint8_t *data;
    size_t size;
};

/* The addresses from `start` up to, but not including, `end`. */
struct range {
    uint64_t start;
    uint64_t end;
};

static inline bool range_holds(struct range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

/* The low `bits` (1 to 64) of `value`. */
static inline uint64_t zero_extend(uint64_t value, unsigned bits)
{
    return value & (UINT64_MAX >> (64 - bits));
}

/* The low `bits` (1 to 64) of `value`, read as two's complement. */
static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* Bits `high` down to `low` of `word`, where bit 0 is the least significant. */
static inline uint32_t bit_field(uint32_t word, unsigned high, unsigned low)
{
    return (uint32_t)zero_extend(word >> low, high - low + 1);
}
