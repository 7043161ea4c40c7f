/* What a sweep finds: the functions of some code, and the row at each of their bytes. */
#pragma once

#include "unwind/sweep/row_pool.h"

/* A row that holds up to the next change, or to the end of its function. */
struct row_change {
    uint32_t offset; /* from the function's start */
    uint32_t row;    /* in the pool; NO_ROW where none is sure */
};

/* A function, or a part of one that the compiler moved away. It has no holes but padding and data. */
struct charted_function {
    struct range range;
    uint32_t mode;
    uint32_t first_change;
    uint32_t change_count;
    bool is_trampoline; /* the way back from a signal handler */
};

/* Starts zeroed. */
struct chart {
    ARRAY(struct charted_function) functions; /* sorted and disjoint */
    ARRAY(struct row_change) changes;
    struct row_pool rows;
    uint64_t filler; /* bytes of padding and data that lie outside every function */
};

const struct charted_function *chart_function_at(const struct chart *chart, uint64_t address); /* or NULL */

/* The addresses over which one of a function's changes holds. */
struct range chart_change_range(const struct chart *chart, const struct charted_function *function, uint32_t index);

/* The number of the row at an address, or NO_ROW. */
uint32_t chart_row_at(const struct chart *chart, uint64_t address);
void chart_free(struct chart *chart);

#define AUTO_CHART __attribute__((cleanup(chart_free)))
