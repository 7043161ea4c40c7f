/* Which run has claimed each byte of the code, and with what row. */
#pragma once

#include "base/status.h"
#include "unwind/emulate/engine/emulator.h"
#include "unwind/sweep/chart.h"

/* A set of these is kept for each byte. */
enum byte_mark {
    BYTE_WANTED = 1 << 0,
    BYTE_CLAIMED = 1 << 1,
    BYTE_FILLER = 1 << 2,        /* padding or data */
    BYTE_START = 1 << 3,         /* a function is known to start here */
    BYTE_QUEUED = 1 << 4,        /* a run from here has been made, or will be */
    BYTE_UNPROVEN = 1 << 5,      /* a guess at a start, with nothing for or against it */
    BYTE_LEAPT_TO = 1 << 6,      /* some jump from far away seems to lead here */
    BYTE_LEAPT_BACK_TO = 1 << 7, /* and from beyond the end of any function that could hold this */
};

/* The start of a run that made claims. */
struct owner {
    struct function function;
    uint32_t family; /* the owner whose function this one goes on with; itself, as a rule */
    bool is_trampoline;
};

struct claim {
    uint64_t key; /* the offset of its first byte, above its rank. Where claims overlap, the highest rank wins */
    uint32_t size;
    uint32_t row;
};

struct claims {
    struct range hull; /* of less than 4 GiB */
    uint8_t *marks;
    ARRAY(struct owner) owners;
    ARRAY(struct claim) list;
    size_t sorted_count;
    bool failed; /* for lack of memory */
};

static inline unsigned claims_marks(const struct claims *claims, uint64_t address)
{
    return range_holds(claims->hull, address) ? claims->marks[address - claims->hull.start] : 0;
}

void claims_mark(struct claims *claims, struct range bytes, unsigned marks);

/* An amendment overrides its owner's other claims, and a later owner overrides an earlier one. */
void claims_add(struct claims *claims, struct range bytes, uint32_t owner, uint32_t row, bool is_amendment);

void claims_sort(struct claims *claims);

/* Of the claims that were there at the last sort, the owners of those on either side of an unclaimed address. */
bool claims_owner_before(const struct claims *claims, uint64_t address, uint32_t *owner);
bool claims_owner_after(const struct claims *claims, uint64_t address, uint32_t *owner);

/* Settles overlaps, and joins the claims into functions. */
MUST_CHECK enum status claims_chart(struct claims *claims, struct chart *chart);
void claims_free(struct claims *claims);
