#include "unwind/sweep/row_pool.h"

#include "unwind/memo.h"

#include <string.h>

enum {
    ROW_POOL_EXPRESSION_BYTES = 20, /* enough for the one that the emulator makes */
};

/* Only as many rules are kept as `described` has bits. */
struct packed_row {
    uint64_t described;
    uint16_t flags;
    uint16_t expression_size;
    uint8_t expression[ROW_POOL_EXPRESSION_BYTES];
    struct rule cfa;
    struct rule return_address;
    struct rule rules[REGISTER_LIMIT];
};

static size_t packed_size(uint64_t described)
{
    return offsetof(struct packed_row, rules) + (size_t)__builtin_popcountll(described) * sizeof(struct rule);
}

static uint64_t hash_words(const void *bytes, size_t size)
{
    uint64_t key = 0, word;
    for (size_t offset = 0; offset < size; offset += sizeof word) {
        memcpy(&word, (const char *)bytes + offset, sizeof word);
        key = memo_mix(key, word);
    }
    return key;
}

uint32_t row_pool_add(struct row_pool *pool, const struct row *row)
{
    struct packed_row packed;
    struct rule *rule = packed.rules;
    packed.described = row->described;
    packed.flags = row->flags;
    if (row->expression_size > sizeof packed.expression)
        return NO_ROW;
    packed.expression_size = row->expression_size;
    memset(packed.expression, 0, sizeof packed.expression);
    memcpy(packed.expression, row->expressions, row->expression_size);
    packed.cfa = row->cfa;
    packed.return_address = row->return_address;
    FOR_EACH_BIT (reg, row->described)
        *rule++ = row->rules[reg];
    size_t size = packed_size(row->described);
    uint64_t key = hash_words(&packed, size);
    uintptr_t number = (uintptr_t)map_get(&pool->numbers, key);
    if (!number) {
        number = pool->bytes.size / sizeof(struct rule) + 1;
        buffer_add(&pool->bytes, &packed, size);
        pool->bytes.failed |= !map_put(&pool->numbers, key, (void *)number); /* NOLINT(performance-no-int-to-ptr) */
    }
    return pool->bytes.failed ? NO_ROW : (uint32_t)number;
}

void row_pool_get(const struct row_pool *pool, uint32_t number, struct row *row)
{
    const char *packed = pool->bytes.data + (size_t)(number - 1) * sizeof(struct rule);
    struct packed_row copy;
    uint64_t described;
    memcpy(&described, packed, sizeof described);
    memcpy(&copy, packed, packed_size(described));
    const struct rule *rule = copy.rules;
    row_begin(row, copy.cfa, copy.return_address, copy.flags);
    row->expression_size = copy.expression_size;
    memcpy(row->expressions, copy.expression, copy.expression_size);
    FOR_EACH_BIT (reg, described)
        row_set(row, (unsigned)reg, *rule++);
}

void row_pool_free(struct row_pool *pool)
{
    buffer_free(&pool->bytes);
    map_free(&pool->numbers);
}
