/* The cache: what is known about each place in the code. It holds what the rungs proposed and facts about
 * instructions, never a verdict on a stack, so a trace does not depend on the ones before it. */
#pragma once

#include "unwind/code.h"
#include "unwind/memo.h"

/* The ways to a row, in the order in which they are tried. */
enum rung {
    RUNG_SIGNAL,
    RUNG_UNSTARTED_THREAD,
    RUNG_CALLED_IN_HANDLER,
    RUNG_TRAP_HANDLER,
    RUNG_BAD_CALL,
    RUNG_PLANTED,
    RUNG_CORRECTION,
    RUNG_CFI,
    RUNG_EXIDX,
    RUNG_FROM_START,
    RUNG_FORWARD,
    RUNG_FOUND_START,
    RUNG_FROM_SP,
    RUNG_LUAJIT,
    RUNG_OTHER_STACK,
    RUNG_LOST_RETURN,
    RUNG_FORWARD_UNSURE,
    RUNG_EXIDX_INTERRUPTED,
    RUNG_NEW_THREAD,
    RUNG_LIKELY_BAD_CALL,
    RUNG_FRAME_POINTER,
    RUNG_COUNT = RUNG_FRAME_POINTER + 4, /* one for each layout */
};

_Static_assert(RUNG_COUNT <= 32, "a site has one bit for each rung");

enum arrival {
    ARRIVAL_UNCHECKED,
    ARRIVAL_NO_CALL,
    ARRIVAL_UNREADABLE,
    ARRIVAL_DIRECT_CALL,
    ARRIVAL_INDIRECT_CALL,
};

enum {
    SHORTCUT_SAVES = 20,
    SHORTCUT_EXTENT = 256,
};

/* What a direct call has to pass. */
enum call_test {
    CALL_TEST_NONE,
    CALL_TEST_ENTERS,
    CALL_TEST_REACHES,
};

/* A row of the common shape, laid out for the loop that takes most warm steps. Its slots lie close together. */
struct shortcut {
    struct site *last_caller;
    uint64_t last_return; /* a raw return address that leads to `last_caller`, and whose code passed the judge */
    uint64_t restored;    /* the registers in `saves` */
    int32_t cfa_offset;
    int32_t first_slot;   /* from the CFA */
    uint16_t extent;      /* from there to the end of the last slot; 0 if the site has no shortcut */
    uint8_t return_slot;  /* this and each `slot` count bytes from the first */
    uint8_t pointer_slot; /* of the frame pointer; the same as `return_slot` if that is not saved */
    uint8_t cfa_base;
    uint8_t method;
    uint8_t call_test; /* enum call_test */
    uint8_t save_count;
    struct {
        uint8_t reg;
        uint8_t slot;
    } saves[SHORTCUT_SAVES];
};

struct site {
    struct shortcut shortcut;
    struct location location;
    struct code_point call_target;  /* with ARRIVAL_DIRECT_CALL */
    uint64_t call_enters;           /* the latest `table_start` that this call was found to lead to */
    uint64_t table_start;           /* of the function, as the table that covers the site has it */
    const struct site *tail_callee; /* the latest that `tail_call` was worked out for */
    uint64_t tail_call;
    uint8_t call_link;
    bool is_predicated;
    bool switches_stacks;       /* as its table, which is then set aside, has shown */
    bool table_is_tested;       /* an exception that passed through here would have used its row */
    bool is_root;               /* the first row that is proposed for it has no return address */
    uint8_t arrival;            /* enum arrival: what comes before a return address */
    uint8_t code;               /* enum code_presence */
    uint8_t status[RUNG_COUNT]; /* enum status, for each rung in `asked` */
    uint32_t asked;
    uint32_t rows[RUNG_COUNT]; /* places in the store */
};

struct site_cache {
    struct memo memo; /* sites, rows, and the emulator's facts about functions */
    struct arena memo_arena;
    struct arena store;
    uint64_t scope; /* stands for the space's generation and the rungs in use */
};

/* The memo's keys start from one of these. */
enum fact {
    FACT_SITE = 1,
    FACT_ROW,
    FACT_REACH,
    FACT_CALLEE,
    FACT_START,
    FACT_NO_START,
    FACT_PART,
    FACT_REFERENCES,
    FACT_UNDER_ENTRY_POINT,
    FACT_HAS_LUAJIT,
};

void site_cache_begin(struct site_cache *cache, struct arena *memory, size_t size);

/* Empties the cache if one more step might not fit, and says whether it did. Sites and rows live until then. */
bool site_cache_make_room(struct site_cache *cache);

static inline uint64_t site_cache_key(const struct site_cache *cache, enum fact fact, struct code_point at)
{
    return memo_mix(cache->scope + fact, (uint64_t)at.mode << 8) ^ at.address;
}

static inline uint64_t site_cache_location_key(const struct site_cache *cache, enum fact fact, struct location location)
{
    return site_cache_key(cache, fact, location.at) ^ (uint64_t)location.exact << 63;
}

/* NULL if the site has not been added. */
static inline struct site *site_cache_find(const struct site_cache *cache, struct location location)
{
    uint32_t place = memo_get(&cache->memo, site_cache_location_key(cache, FACT_SITE, location));
    return place ? (struct site *)(void *)(cache->store.memory + place) : NULL;
}

struct site *site_cache_add(struct site_cache *cache, struct location location);

/* Keeps one copy of each distinct row, and returns its place in the store. */
uint32_t site_cache_keep_row(struct site_cache *cache, const struct row *row);

static inline const struct row *site_cache_row(const struct site_cache *cache, uint32_t place)
{
    return (const struct row *)(const void *)(cache->store.memory + place);
}
