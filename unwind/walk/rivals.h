/* Which frames of the chains beyond damage are live. A frame that is in doubt is left out. */
#pragma once

#include "unwind/walk/chains.h"

enum {
    RIVAL_FRAMES = 16, /* of a chain, that may be old ones */
};

/* What a frame's call says of the frame before it. */
enum tie {
    TIE_REFUTED,
    TIE_DOUBTFUL, /* it could lead there only by a jump that cannot be followed */
    TIE_UNKNOWN,
    TIE_PROVEN,
};

struct rival_frame {
    struct location location;
    uint64_t sp;
    uint64_t slot;      /* that holds its pc, or 0 */
    struct saves saves; /* of its callee */
    enum tie tie;
    bool is_confirmed; /* its callee has saved a register that holds what the code says it must */
    bool inexact_sp;
};

struct rival {
    struct chain chain;
    struct rival_frame frames[RIVAL_FRAMES];
    unsigned count;
    unsigned live_from; /* the frames before this one are refuted or in doubt */
    bool is_tied;       /* with a rival, so that only what they share stands */
};

struct contest {
    struct unspool_walker *walker;
    const struct frame *last; /* the outermost frame that is certain */
    uint64_t intact_from;     /* where the damage seems to end */
    bool is_zeroed;           /* the damage is zeros, as is much of a stack that has not been used */
    bool doubts_sp;           /* no step has borne it out */
    bool has_running_caller;  /* then, a frame has been found that may have called `last` */
    struct rival best;
    struct rival other;
};

/* False if none of the chain stands. */
bool contest_begin(struct contest *contest, const struct chain *chain);

/* Whether the slot holds the pc of one of the best chain's frames. */
bool contest_knows_slot(const struct contest *contest, uint64_t slot);

void contest_enter(struct contest *contest, const struct chain *chain);

/* The first frame that is taken to be live, and the slot of its pc. */
bool contest_result(struct contest *contest, struct frame *first, uint64_t *slot);
