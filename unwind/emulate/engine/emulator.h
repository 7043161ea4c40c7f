/* What all runs share, and the terms in which they are asked for. */
#pragma once

#include "unwind/walk/sites.h"

struct function {
    struct code_point start;
    uint64_t end;     /* 0 if it is not known */
    const char *name; /* NULL if it is not known */
    unsigned link;    /* the register that holds the return address on entry */
    bool is_guess;    /* nothing but its place suggests the start */
};

/* False for any address if the function's end is not known. */
static inline bool function_holds(const struct function *function, uint64_t address)
{
    return address >= function->start.address && address < function->end;
}

/* The direct calls and jumps, from anywhere in a module, to one stretch of it. */
struct reference_list {
    uint64_t key;
    struct reference *items;
    uint32_t count;
    uint32_t capacity;
};

struct run;

struct emulator {
    struct code_reader *code;
    struct site_cache *cache;
    struct arena *scratch;
    /* The function that `at` is said to lie in. It is `function_by_symbol` unless an audit knows better, or less. */
    bool (*function_at)(struct emulator *emulator, struct code_point at, struct function *function);
    /* Whether other code is known to begin where a call would return. Only a sweep knows; else NULL. */
    bool (*begins_other_code)(struct run *run, struct code_point after);
    const void *function_context;
    bool needs_two_methods; /* to refute a table, even in a prologue: an audit must not take its own word */

    /* The latest run from an entry lies at the bottom of the scratch arena, since the next question is often near. */
    struct run *kept;
    uint64_t kept_key;
    size_t scratch_floor;
    struct reference_list references;
    struct reference_list older_references; /* a cold part and its parent are asked about in turn */
    uint64_t *candidates;                   /* room for one sweep's starts */
    int64_t fuel;                           /* instructions left for the current question */
};

enum forward_standard {
    FORWARD_CERTAIN, /* an epilogue: no branch or call lies before the return */
    FORWARD_SURE,
    FORWARD_ANY, /* the path may cross a call that does not return, or end in a jump that is no tail call */
};

/* What lies ahead of a location. */
enum outlook {
    OUTLOOK_MAY_RETURN, /* a return is sure to follow, or the search gave up */
    OUTLOOK_NO_SURE_RETURN,
    OUTLOOK_DEAD_END, /* every path can be followed, and ends in a trap, an exit or a call that never returns */
};
