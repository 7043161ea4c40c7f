/* A scan of a module for the direct calls and jumps that lead to one stretch of it. */
#pragma once

#include "unwind/emulate/engine/run.h"

struct reference {
    uint64_t source;
    uint16_t target; /* within the stretch */
    uint8_t link;
    bool is_call;
    uint32_t target_mode;
};

struct found_reference {
    struct code_point source;
    struct code_point target;
    unsigned link;
    bool is_call;
};

/* The direct calls and long jumps whose targets are nearest to `at`, one for each target: up to `capacity` at or before
 * it, nearest first, and then the nearest after it. Those from inside `ignored` do not count. Returns how many. */
size_t references_near(struct emulator *emulator, struct code_point at, struct range ignored,
                       struct found_reference *found, size_t capacity);
