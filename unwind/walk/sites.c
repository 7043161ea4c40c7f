#include "unwind/walk/sites.h"

#include <string.h>

enum {
    /* Each rung may add a row, and for the caller that it leads to, a site and that site's signal row. Most
     * rungs exclude others, which leaves room for the look beyond a caller that is in doubt. */
    STEP_ROOM = RUNG_COUNT * (2 * sizeof(struct row) + sizeof(struct site) + 48),
    FIRST_PLACE = 16, /* a place of zero means none */
};

static void empty(struct site_cache *cache)
{
    cache->memo_arena.used = 0;
    cache->memo = (struct memo){.arena = &cache->memo_arena};
    cache->store.used = FIRST_PLACE;
}

void site_cache_begin(struct site_cache *cache, struct arena *memory, size_t size)
{
    size_t half = MIN(size / 2, (size_t)INT32_MAX);
    cache->memo_arena = (struct arena){arena_take(memory, half, 1), half, 0};
    cache->store = (struct arena){arena_take(memory, half, 1), half, 0};
    empty(cache);
}

bool site_cache_make_room(struct site_cache *cache)
{
    if (!cache->memo.full && cache->store.size - cache->store.used >= STEP_ROOM)
        return false;
    empty(cache);
    return true;
}

static uint32_t place_of(const struct site_cache *cache, const void *item)
{
    return (uint32_t)((const uint8_t *)item - cache->store.memory);
}

struct site *site_cache_add(struct site_cache *cache, struct location location)
{
    struct site *site = ARENA_NEW(&cache->store, struct site, 1);
    *site = (struct site){.location = location};
    memo_put(&cache->memo, site_cache_location_key(cache, FACT_SITE, location), place_of(cache, site));
    return site;
}

static uint64_t mix_rule(uint64_t key, struct rule rule)
{
    uint64_t bits;
    memcpy(&bits, &rule, sizeof bits);
    return memo_mix(key, bits);
}

uint32_t site_cache_keep_row(struct site_cache *cache, const struct row *row)
{
    uint64_t key = memo_mix(memo_mix(FACT_ROW, row->described), row->flags);
    key = mix_rule(mix_rule(key, row->cfa), row->return_address);
    FOR_EACH_BIT (reg, row->described)
        key = mix_rule(key, row->rules[reg]);
    for (unsigned i = 0; i < row->expression_size; i++)
        key = memo_mix(key, row->expressions[i]);
    uint32_t place = memo_get(&cache->memo, key);
    if (!place) {
        struct row *kept = ARENA_NEW(&cache->store, struct row, 1);
        *kept = *row;
        place = place_of(cache, kept);
        memo_put(&cache->memo, key, place);
    }
    return place;
}
