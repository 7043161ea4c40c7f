/* Turns the many small reads of a stack walk into a few large ones, in bounded memory. */
#pragma once

#include "base/common.h"

enum {
    READ_AHEAD_WINDOWS = 4,
};

struct read_window {
    uint64_t start;
    size_t size;
    size_t capacity;
    uint8_t *bytes;
};

/* Set `fetch` and `context`, and zero the rest. */
struct read_ahead {
    /* Copies leading bytes and returns how many. It should stop at the end of the mapping that it starts in. */
    size_t (*fetch)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
    struct read_window windows[READ_AHEAD_WINDOWS]; /* the latest used first */
};

/* Returns how many leading bytes could be read. `cache` is a struct read_ahead, so that this can be a memory reader. */
size_t read_ahead_read(void *cache, uint64_t address, void *bytes, size_t size);
void read_ahead_forget(struct read_ahead *cache);
void read_ahead_free(struct read_ahead *cache);
