#include "tests/truth/image.h"

#include "base/cleanup.h"

#include <err.h>
#include <fcntl.h>
#include <string.h>

void *must_have(void *allocated)
{
    if (!allocated)
        errx(1, "out of memory");
    return allocated;
}

void image_free(struct image *image)
{
    size_t position = 0;
    for (void *page; (page = map_next(&image->pages, &position));)
        free(page);
    map_free(&image->pages);
    free(image->regions.items);
    *image = (struct image){.root = image->root};
}

static bool is_same_page(const struct image *a, const struct image *b, uint64_t address)
{
    const struct region *x = image_region(a, address);
    const struct region *y = image_region(b, address);
    return x && y && strcmp(x->path, y->path) == 0 &&
           (!region_is_file(x) || x->offset - x->range.start == y->offset - y->range.start);
}

void image_remap(struct image *image, const struct region *regions, size_t count)
{
    struct image older = *image;
    *image = (struct image){.root = older.root};
    for (size_t i = 0; i < count; i++)
        *(struct region *)must_have(ARRAY_PUSH(&image->regions)) = regions[i];
    for (struct map_entry *page = older.pages.entries; page < older.pages.entries + older.pages.capacity; page++) {
        if (!page->value || !is_same_page(&older, image, page->key * IMAGE_PAGE_SIZE))
            continue;
        if (!map_put(&image->pages, page->key, page->value))
            must_have(NULL);
        page->value = NULL;
    }
    image_free(&older);
}

const struct region *image_region(const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < image->regions.count; i++)
        if (range_holds(image->regions.items[i].range, address))
            return &image->regions.items[i];
    return NULL;
}

static uint8_t *load_page(const struct image *image, const struct region *region, uint64_t start)
{
    uint8_t *page = must_have(calloc(1, IMAGE_PAGE_SIZE));
    if (region_is_file(region)) {
        AUTO_BUFFER struct buffer path = {0};
        buffer_printf(&path, "%s%s", image->root, region->path);
        AUTO_CLOSE int file = open(buffer_string(&path), O_RDONLY);
        if (file < 0 || pread(file, page, IMAGE_PAGE_SIZE, (off_t)(region->offset + start - region->range.start)) < 0)
            err(1, "%s", buffer_string(&path));
    }
    return page;
}

uint8_t *image_bytes(struct image *image, uint64_t address)
{
    uint64_t within = address % IMAGE_PAGE_SIZE;
    uint8_t *page = map_get(&image->pages, address / IMAGE_PAGE_SIZE);
    if (!page) {
        const struct region *region = image_region(image, address);
        if (!region)
            return NULL;
        page = load_page(image, region, address - within);
        if (!map_put(&image->pages, address / IMAGE_PAGE_SIZE, page))
            must_have(NULL);
    }
    return page + within;
}

size_t image_read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (const uint8_t *bytes; done < size && (bytes = image_bytes(context, address + done));) {
        size_t part = MIN(size - done, IMAGE_PAGE_SIZE - (address + done) % IMAGE_PAGE_SIZE);
        memcpy((uint8_t *)buffer + done, bytes, part);
        done += part;
    }
    return done;
}
