/* Libraries that were closed since the last refresh. No signal-safe call says whether any was, so each library that a
 * walk passes through is checked, unless it is one that cannot be closed. */
#pragma once

#include "unwind/modules/internal.h"

enum {
    STRANGER_LIMIT = 16,
};

/* What one walker knows. It starts zeroed. */
struct unloading_watch {
    struct range permanent[2]; /* the latest that were met of the modules that cannot be closed */
    /* Libraries that the space does not have, and for which the walker may have cached rows. */
    struct stranger {
        struct range range;
        uint64_t fingerprint;
    } strangers[STRANGER_LIMIT];
    unsigned stranger_count;
    uint64_t dead_end; /* the last pc of the latest walk that stopped short */
    unsigned dead_end_count;
};

/* A hash of the start of a loaded ELF file, which holds its build id. */
uint64_t loaded_fingerprint(const struct unspool_space *space, uint64_t header_address);

/* Async-signal-safe. False if any of a walk's pcs lay in code that has been replaced. The space and every walker's
 * cache have then forgotten that code, and the walk must be made again. `checked` is for the latest library that
 * passed, and starts empty for each walk. */
bool unloading_check(struct unloading_watch *watch, struct unspool_space *space, const uint64_t *pcs, size_t count,
                     struct range *checked);

/* The same for a walk that stopped short at `last_pc`, perhaps because a closed library's code refuted the caller.
 * Every library is checked, but only now and then where walks keep stopping at one place. */
bool unloading_check_dead_end(struct unloading_watch *watch, struct unspool_space *space, uint64_t last_pc);
