/* Names, lines and inlined calls for addresses. Unlike the walk, these allocate and open files. */
#ifndef UNSPOOL_NAMES_H
#define UNSPOOL_NAMES_H

#include <unspool/space.h>

struct unspool_symbol {
    const char *name; /* as the file has it, not demangled; it lives as long as the module */
    uint64_t start;
    uint64_t reserved;
};

/* The function that holds `address`, from symbol tables alone. Pass a frame's `lookup_pc`. An address past a symbol's
 * end is UNSPOOL_ABSENT, and `symbol` is then left alone. */
UNSPOOL_API enum unspool_status unspool_space_symbol(struct unspool_space *space, uint64_t address,
                                                     struct unspool_symbol *symbol);

/* A C++ or Rust name made readable, for the caller to free. NULL if `name` is not mangled, or in a build without
 * libiberty. */
UNSPOOL_API char *unspool_demangle(const char *name);

/* One inline level at an address. What is unknown is NULL or 0. */
struct unspool_level {
    const char *function; /* demangled */
    const char *file;
    unsigned line;
    unsigned column;
    uint64_t reserved;
};

/* All that is known of one address. */
struct unspool_place {
    const struct unspool_level *levels; /* innermost first; the last is the physical function */
    size_t level_count;                 /* at least 1 */
    uint64_t symbol_start;              /* of the physical function, if `has_symbol` */
    bool has_symbol;
};

enum unspool_names_flag {
    UNSPOOL_NAMES_SOURCE = 1 << 0, /* lines and inlined calls, from DWARF */
    UNSPOOL_NAMES_FETCH = 1 << 1,  /* ask the servers in DEBUGINFOD_URLS for debug files that are not here */
    /* Read DWARF in a child process with limits on time and memory, so that a corrupt file costs only its lines. For
     * callers with one thread, since the child allocates. */
    UNSPOOL_NAMES_ISOLATE = 1 << 2,
};

/* A set of addresses and their places. Addresses are looked up together, because each part of a module's debug
 * information is then read once. */
struct unspool_names;

/* `flags` is of enum unspool_names_flag. NULL when out of memory. Resolving needs `space`, and no other thread may use
 * that meanwhile, even if it is prepared. */
UNSPOOL_API struct unspool_names *unspool_names_create(struct unspool_space *space, unsigned flags);
UNSPOOL_API void unspool_names_destroy(struct unspool_names *names); /* takes NULL */

/* Hears about downloads of debug files. `name` is the module's path, and `total` is 0 while unknown. */
struct unspool_download_observer {
    bool (*progress)(void *context, const char *name, uint64_t done, uint64_t total); /* false cancels */
    void (*finish)(void *context, const char *name, int error);                       /* 0, or an errno */
    void *context;
};

/* Copies the observer, which must have both functions. */
UNSPOOL_API void unspool_names_observe(struct unspool_names *names, const struct unspool_download_observer *observer);

/* Adds a frame's `lookup_pc` to the set. A repeat costs one hash probe. */
UNSPOOL_API enum unspool_status unspool_names_add(struct unspool_names *names, uint64_t address);

/* Adds the `lookup_pc` of a frame and of its caller, and asks also what the compiler recorded of that call. */
UNSPOOL_API enum unspool_status unspool_names_add_call(struct unspool_names *names, uint64_t callee, uint64_t caller);

/* Looks up what was added since the last call. Trouble with a file goes to the space's `warn`. */
UNSPOOL_API enum unspool_status unspool_names_resolve(struct unspool_names *names);

/* Never NULL: an address that was not resolved has one level with nothing known. A place lives as long as `names`. */
UNSPOOL_API const struct unspool_place *unspool_names_place(const struct unspool_names *names, uint64_t address);

/* What the record of a call adds to the places of its two frames. */
struct unspool_call {
    /* Where a linker has folded identical functions into one, the callee's place in the one that was called. */
    const struct unspool_place *callee;
    /* For each function that was left by a jump on the way, innermost first, an address in the jump, with a place. */
    const uint64_t *tail_calls;
    size_t tail_call_count;
    bool is_twin; /* `callee` is not the place that its address has by itself */
};

/* NULL if it adds nothing. It lives as long as `names`. */
UNSPOOL_API const struct unspool_call *unspool_names_call(const struct unspool_names *names, uint64_t callee,
                                                          uint64_t caller);

#endif
