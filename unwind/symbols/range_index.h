/* Ranges that may overlap, each with a value, to be searched by address. */
#pragma once

#include "base/buffer.h"

struct indexed_range {
    uint64_t start;
    uint64_t end;
    uint64_t reach; /* the highest end of this range and those before it */
    uint64_t value;
};

/* It starts zeroed. Sort it after adding, and before searching. */
struct range_index {
    ARRAY(struct indexed_range) ranges;
};

MUST_CHECK bool range_index_add(struct range_index *index, struct range range, uint64_t value);
MUST_CHECK bool range_index_sort(struct range_index *index);
void range_index_free(struct range_index *index);

/* Each range that holds `address` in turn, the one that starts last first; then NULL. `previous` is NULL at first. */
const struct indexed_range *range_index_next(const struct range_index *index, uint64_t address,
                                             const struct indexed_range *previous);
