/* The pieces of a chip's memory that were saved. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

enum {
    REGION_LIMIT = 1 << 16,
};

struct region {
    uint64_t address;
    struct span bytes;
    struct buffer copy; /* holds `bytes` */
};

/* Starts zeroed. Add every piece, and then settle them before the first read. */
struct regions {
    ARRAY(struct region) list;
};

/* STATUS_OVER_BUDGET past REGION_LIMIT pieces that do not touch. Adopting empties the buffer. */
MUST_CHECK enum status regions_copy(struct regions *regions, uint64_t address, struct span bytes);
MUST_CHECK enum status regions_adopt(struct regions *regions, uint64_t address, struct buffer *bytes);

/* Sorts them. Where two overlap, the one that starts first is kept; STATUS_CORRUPT, with `conflict`, if they differ
 * there, though the regions can be read all the same. */
MUST_CHECK enum status regions_settle(struct regions *regions, uint64_t *conflict);

/* From `address` to the end of the piece that holds it. */
struct span regions_at(const struct regions *regions, uint64_t address);

/* As `unspool_memory` reads. */
size_t regions_read(void *regions, uint64_t address, void *buffer, size_t size);
void regions_free(struct regions *regions);
