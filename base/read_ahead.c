#include "base/read_ahead.h"

#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_ALIGNMENT = 4096,
    WINDOW_FIRST_SIZE = 8 << 10, /* most stacks need one read */
    WINDOW_SIZE_LIMIT = 128 << 10,
};

static struct read_window *bring_to_front(struct read_ahead *cache, size_t index)
{
    struct read_window chosen = cache->windows[index];
    memmove(cache->windows + 1, cache->windows, index * sizeof chosen);
    cache->windows[0] = chosen;
    return cache->windows;
}

/* A window doubles each time that a walk runs off its end. */
static const struct read_window *fill_window(struct read_ahead *cache, uint64_t address)
{
    uint64_t start = address - address % WINDOW_ALIGNMENT;
    size_t index = 0;
    while (index + 1 < READ_AHEAD_WINDOWS && cache->windows[index].start + cache->windows[index].size != start)
        index++;
    struct read_window *window = bring_to_front(cache, index);
    size_t size = window->start + window->size == start ? 2 * window->size : 0;
    size = MIN(MAX(size, WINDOW_FIRST_SIZE), WINDOW_SIZE_LIMIT);
    if (size > window->capacity) {
        free(window->bytes);
        window->bytes = malloc(size);
        window->capacity = window->bytes ? size : 0;
    }
    window->start = start;
    window->size = window->bytes ? cache->fetch(cache->context, start, window->bytes, size) : 0;
    return address - start < window->size ? window : NULL;
}

static const struct read_window *window_at(struct read_ahead *cache, uint64_t address)
{
    for (size_t i = 0; i < READ_AHEAD_WINDOWS; i++)
        if (address - cache->windows[i].start < cache->windows[i].size)
            return i ? bring_to_front(cache, i) : cache->windows;
    return fill_window(cache, address);
}

static size_t read_some(struct read_ahead *cache, uint64_t address, void *bytes, size_t size)
{
    const struct read_window *window = size < WINDOW_FIRST_SIZE ? window_at(cache, address) : NULL;
    if (!window)
        return cache->fetch(cache->context, address, bytes, size);
    size_t offset = (size_t)(address - window->start);
    size_t count = MIN(size, window->size - offset);
    memcpy(bytes, window->bytes + offset, count);
    return count;
}

static __attribute__((noinline)) size_t read_all(struct read_ahead *cache, uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    for (size_t count = 1; done < size && count; done += count)
        count = read_some(cache, address + done, (char *)bytes + done, size - done);
    return done;
}

size_t read_ahead_read(void *cache, uint64_t address, void *bytes, size_t size)
{
    /* Nearly every read is next to the last one. */
    const struct read_window *latest = ((struct read_ahead *)cache)->windows;
    uint64_t offset = address - latest->start;
    if (offset >= latest->size || latest->size - offset < size)
        return read_all(cache, address, bytes, size);
    memcpy(bytes, latest->bytes + offset, size);
    return size;
}

void read_ahead_forget(struct read_ahead *cache)
{
    for (size_t i = 0; i < READ_AHEAD_WINDOWS; i++)
        cache->windows[i].size = 0;
}

void read_ahead_free(struct read_ahead *cache)
{
    for (size_t i = 0; i < READ_AHEAD_WINDOWS; i++) {
        free(cache->windows[i].bytes);
        cache->windows[i] = (struct read_window){0};
    }
}
