#include "target/dump/regions.h"

#include "base/sorted.h"

#include <stdlib.h>
#include <string.h>

static uint64_t end_of(const struct region *region)
{
    return region->address + region->bytes.size;
}

enum status regions_adopt(struct regions *regions, uint64_t address, struct buffer *bytes)
{
    if (regions->list.count == REGION_LIMIT)
        return STATUS_OVER_BUDGET;
    if (!ARRAY_ADD(&regions->list, (struct region){address, {(const uint8_t *)bytes->data, bytes->size}, *bytes}))
        return STATUS_NO_MEMORY;
    *bytes = (struct buffer){0};
    return STATUS_OK;
}

enum status regions_copy(struct regions *regions, uint64_t address, struct span bytes)
{
    if (bytes.size == 0)
        return STATUS_OK;
    const struct region *last = regions->list.count ? &regions->list.items[regions->list.count - 1] : NULL;
    if (!last || end_of(last) != address)
        TRY(regions_adopt(regions, address, &(struct buffer){0}));
    struct region *region = &regions->list.items[regions->list.count - 1];
    buffer_add(&region->copy, bytes.data, bytes.size);
    region->bytes = (struct span){(const uint8_t *)region->copy.data, region->copy.size};
    return region->copy.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

enum status regions_settle(struct regions *regions, uint64_t *conflict)
{
    if (!ARRAY_SORT(&regions->list))
        return STATUS_NO_MEMORY;
    enum status status = STATUS_OK;
    size_t count = regions->list.count;
    regions->list.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct region region = regions->list.items[i];
        for (struct span held; region.bytes.size && (held = regions_at(regions, region.address)).size;) {
            size_t shared = MIN(held.size, region.bytes.size);
            if (status == STATUS_OK && memcmp(held.data, region.bytes.data, shared) != 0) {
                status = STATUS_CORRUPT;
                *conflict = region.address;
            }
            region.address += shared;
            region.bytes = (struct span){region.bytes.data + shared, region.bytes.size - shared};
        }
        if (region.bytes.size)
            regions->list.items[regions->list.count++] = region;
        else
            buffer_free(&region.copy);
    }
    return status;
}

struct span regions_at(const struct regions *regions, uint64_t address)
{
    size_t count = ARRAY_COUNT_UP_TO(&regions->list, address);
    const struct region *region = count ? &regions->list.items[count - 1] : NULL;
    if (!region || address - region->address >= region->bytes.size)
        return (struct span){0};
    size_t offset = (size_t)(address - region->address);
    return (struct span){region->bytes.data + offset, region->bytes.size - offset};
}

size_t regions_read(void *regions, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (struct span bytes; done < size && (bytes = regions_at(regions, address + done)).size > 0;) {
        size_t count = MIN(bytes.size, size - done);
        memcpy((uint8_t *)buffer + done, bytes.data, count);
        done += count;
    }
    return done;
}

void regions_free(struct regions *regions)
{
    for (size_t i = 0; i < regions->list.count; i++)
        buffer_free(&regions->list.items[i].copy);
    free(regions->list.items);
    *regions = (struct regions){0};
}
