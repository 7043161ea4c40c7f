/* One compact copy of each distinct row. A large program has millions of rows, and few that differ. */
#pragma once

#include "arch/row.h"
#include "base/buffer.h"
#include "base/map.h"

enum {
    NO_ROW = 0,
};

/* Starts zeroed. It holds only rows with no expressions. */
struct row_pool {
    struct buffer bytes;
    struct map numbers;
};

/* A row's number, or NO_ROW when out of memory, which also sets `bytes.failed`. */
uint32_t row_pool_add(struct row_pool *pool, const struct row *row);
void row_pool_get(const struct row_pool *pool, uint32_t number, struct row *row);
void row_pool_free(struct row_pool *pool);
