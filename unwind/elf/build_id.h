/* Build ids, as they are compared and spelled. */
#pragma once

#include "base/buffer.h"

#include <string.h>

/* An empty id equals nothing. */
static inline bool build_ids_are_equal(struct span a, struct span b)
{
    return a.size && a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline void build_id_add_hex(struct buffer *out, struct span id)
{
    for (size_t i = 0; i < id.size; i++)
        buffer_printf(out, "%02x", id.data[i]);
}
