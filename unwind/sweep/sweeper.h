/* The state of a sweep, and what its passes share. */
#pragma once

#include "unwind/sweep/claims.h"
#include "unwind/sweep/sweep.h"

enum lead_kind {
    LEAD_CALL,
    LEAD_JUMP,      /* with no frame */
    LEAD_TRESPASS,  /* a run has entered code that a symbol gives to another function */
    LEAD_SUSPICION, /* what follows a call looks like the start of a function */
};

/* A start that accepted code points to. */
struct lead {
    struct code_point start;
    unsigned link;
    enum lead_kind kind;
    uint32_t source; /* the owner of that code */
};

/* Instructions whose rows the run from a start could not settle. */
struct doubt {
    struct code_point start;
    uint64_t end;
    uint32_t owner;
    bool is_shared; /* an epilogue that several functions jump to; or else they have no rows */
};

struct sweep {
    const struct unspool_arch *arch;
    const struct sweep_options *options;
    struct chart *chart;
    struct claims claims;
    ARRAY(struct lead) leads;
    ARRAY(struct doubt) doubts;
    uint32_t mode;  /* of the last function, which the next is likely to share */
    int64_t credit; /* instructions that may yet be spent on guesses */
    struct code_reader code;
    struct site_cache cache;
    struct arena scratch;
    struct emulator emulator;
    struct instruction instruction;

    /* For the harvest that is under way. */
    ARRAY(struct block_place) blocks;
    struct visit visit;
    uint32_t owner;
    uint32_t row;            /* of the last sighting */
    uint64_t claimed_end;    /* of the last claim in this block */
    bool has_met_claim;      /* in this block */
    struct range overridden; /* where this run's claims beat earlier ones */
    struct map predicated;   /* the row that one path gave each predicated instruction */
};

static inline unsigned sweep_marks(const struct sweep *sweep, uint64_t address)
{
    return claims_marks(&sweep->claims, address);
}

/* Whether a byte is wanted, and nothing is yet known of it. */
static inline bool sweep_is_open(const struct sweep *sweep, uint64_t address)
{
    return (sweep_marks(sweep, address) & (BYTE_WANTED | BYTE_CLAIMED | BYTE_FILLER)) == BYTE_WANTED;
}

void sweep_mark(struct sweep *sweep, uint64_t address, unsigned marks);
uint32_t sweep_add_owner(struct sweep *sweep, const struct function *function, bool is_trampoline);

/* What symbols or the options say of a place; and the same only if that function plainly holds the address. */
bool sweep_given_function(struct sweep *sweep, struct code_point at, struct function *function);
bool sweep_given_around(struct sweep *sweep, uint64_t address, struct function *function);

/* The run from a start, or NULL; and the same at the cost of some credit. It lives until the next. */
struct run *sweep_run(struct sweep *sweep, const struct function *function);
struct run *sweep_run_on_credit(struct sweep *sweep, const struct function *function);

/* The length of the padding instruction at a place, or 0. */
unsigned sweep_padding_at(struct sweep *sweep, struct code_point at);

/* The modes that code can have, the likeliest first. */
size_t sweep_list_modes(const struct sweep *sweep, uint32_t modes[static 2]);

/* Where the next claim begins, at most `reach` bytes on. */
uint64_t sweep_end_of_open(const struct sweep *sweep, uint64_t address, uint64_t reach);

/* The next place after `address` where a function could start, by the scan that the walk's search uses. */
uint64_t sweep_next_candidate(struct sweep *sweep, uint64_t address);
