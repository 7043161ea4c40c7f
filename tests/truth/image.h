/* A stopped program's memory: its files, or zeros, under whatever was written over them. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#include <unspool/space.h>

enum {
    IMAGE_PAGE_SIZE = 4096,
};

struct region {
    struct range range;
    uint64_t offset;
    uint64_t permissions; /* enum unspool_permission */
    char path[256];
};

struct image {
    const char *root; /* put before each file's path */
    ARRAY(struct region) regions;
    struct map pages;
};

/* Takes a new memory map, and forgets what was written to pages that are no longer the same ones. */
void image_remap(struct image *image, const struct region *regions, size_t count);
void image_free(struct image *image);
const struct region *image_region(const struct image *image, uint64_t address);

/* The bytes from `address` to the end of its page, or NULL where nothing is mapped. */
uint8_t *image_bytes(struct image *image, uint64_t address);

/* A `struct unspool_memory` reader whose context is an image. */
size_t image_read_memory(void *context, uint64_t address, void *buffer, size_t size);

static inline bool region_is_file(const struct region *region)
{
    return region->path[0] == '/';
}

static inline struct unspool_mapping region_as_mapping(const struct region *region, const char *path)
{
    return (struct unspool_mapping){.start = region->range.start,
                                    .end = region->range.end,
                                    .offset = region->offset,
                                    .permissions = (unsigned)region->permissions,
                                    .path = path};
}

/* These tools have nothing to lose, so they end on any failure. */
void *must_have(void *allocated);
