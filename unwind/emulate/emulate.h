/* Rows from the code itself; docs/unwinding.md describes the method. A function that makes a row gives STATUS_ABSENT
 * when it has no answer, and STATUS_OVER_BUDGET when it gave up. */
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

struct emulator {
    struct code_reader *code;
    struct site_cache *cache;
    struct arena *scratch;
    /* The function that `at` is said to lie in. It is `function_by_symbol` unless an audit knows better, or less. */
    bool (*function_at)(struct emulator *emulator, struct code_point at, struct function *function);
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

enum reach {
    REACH_UNCHECKED,
    REACH_NO,
    REACH_PERHAPS, /* by way of a jump that could not be followed */
    REACH_YES,
};

void emulator_begin(struct emulator *emulator, struct code_reader *code, struct site_cache *cache,
                    struct arena *scratch);
bool function_by_symbol(struct emulator *emulator, struct code_point at, struct function *function);

/* Runs from the start that a symbol or descriptor gives, or from the program's entry point. */
MUST_CHECK enum status emulate_from_start(struct emulator *emulator, struct location location, struct row *row);

enum forward_standard {
    FORWARD_CERTAIN, /* an epilogue: no branch or call lies before the return */
    FORWARD_SURE,
    FORWARD_ANY, /* the path may cross a call that does not return, or end in a jump that is no tail call */
};

/* Runs on from the location to a return. */
MUST_CHECK enum status emulate_forward(struct emulator *emulator, struct location location,
                                       enum forward_standard standard, struct row *row);

/* Gives a row only if it proves a table's row wrong. `function` is what the table's entry covers. */
MUST_CHECK enum status emulate_against_table(struct emulator *emulator, struct location location, struct range function,
                                             const struct row *table, struct row *row);

/* What lies ahead of a location. */
enum outlook {
    OUTLOOK_MAY_RETURN, /* a return is sure to follow, or the search gave up */
    OUTLOOK_NO_SURE_RETURN,
    OUTLOOK_DEAD_END, /* every path can be followed, and ends in a trap, an exit or a call that never returns */
};

enum outlook emulate_outlook(struct emulator *emulator, struct location location);

/* Looks for the function's start, and runs from there. */
MUST_CHECK enum status emulate_from_found_start(struct emulator *emulator, struct location location, struct row *row);

/* Runs from the target of the call that is known to have led to the location. */
MUST_CHECK enum status emulate_from_call(struct emulator *emulator, struct code_point target, unsigned link,
                                         struct location location, struct row *row);

/* Whether a call to `target` can be running at the location, tail calls and stubs allowed. */
enum reach emulate_reach(struct emulator *emulator, struct code_point target, unsigned link, struct location location);

/* Whether the location comes after a system call that makes a thread, with no call between. */
bool emulate_follows_clone(struct emulator *emulator, struct location location);

/* Whether, moreover, the child goes on to call the function that it was given, rather than return as fork's does. */
bool emulate_starts_thread(struct emulator *emulator, struct location location);

/* Whether some module's entry point leads to the location by jumps alone. */
bool emulate_is_under_entry_point(struct emulator *emulator, struct location location);

/* For audits: the run from a function's start; and one from the start, known or found, with its state at the location.
 * Either may be NULL, and lives until the next question. */
struct run *emulate_function(struct emulator *emulator, const struct function *function);
struct run *emulate_state_at(struct emulator *emulator, struct location location);
