/* The ways in which a program announces generated code. Each turns its own format into a list of records. */
#pragma once

#include "base/cursor.h"
#include "unwind/generated/generated.h"
#include "unwind/modules/internal.h"

enum {
    GENERATED_RECORD_LIMIT = 1 << 22,  /* for each kind of registration */
    GENERATED_BYTES_LIMIT = 512 << 20, /* likewise, of what is copied out of a target or a perf map */
};

struct code_record {
    uint64_t start;
    uint64_t end;
    int64_t age; /* of two that overlap, the older describes code that has been replaced */
    void *detail;
};

struct code_list {
    const struct generator *generator;
    struct space_access *access;
    struct unspool_memory memory; /* with the constants that a core leaves out, from the modules' files */
    struct unspool_module *module;
    ARRAY(struct code_record) records; /* sorted and disjoint, once collected */
    struct buffer text;                /* for the generator's own use */
    uint64_t bytes_copied;
    size_t entries_seen;
};

struct generated_function {
    struct range range;
    uint64_t pointer; /* to its start, with any mode bit */
    const char *name; /* NULL if it has none */
    bool is_entry;    /* calls are known to arrive at its start */
};

struct generator {
    const char *title;
    /* One of these two adds records. Whatever was added before a failure is used. */
    enum status (*collect_from_module)(struct code_list *list, const struct registries *registries);
    enum status (*collect)(struct code_list *list, const struct unspool_space *space);
    /* NULL if each record's detail is a module of its own. */
    bool (*function_at)(struct code_list *list, const struct code_record *record, uint64_t address,
                        struct generated_function *function);
    /* The rest may be NULL. */
    enum status (*find_row)(const struct table_query *query, const struct code_record *record, struct row *row,
                            struct table_extent *extent);
    enum status (*prepare)(struct code_list *list, const struct code_record *record);
    void (*release)(void *detail);
};

extern const struct generator generator_blocks, generator_gdb, generator_libunwind, generator_perf_map;

/* Takes over the detail, even on failure. An empty range is left out. */
MUST_CHECK enum status code_list_add(struct code_list *list, struct code_record record);

/* Counts bytes that are about to be copied against the limit. */
MUST_CHECK enum status code_list_spend(struct code_list *list, uint64_t size);

/* `size` bytes of the target, read into `buffer`. The cursor has failed if they cannot be. */
struct cursor code_list_cursor(const struct code_list *list, uint64_t address, void *buffer, size_t size);

/* A copy from malloc, or NULL. */
void *code_list_copy(const struct code_list *list, uint64_t address, size_t size);

/* Visits each entry of a list, newest first, whose entries start with the address of the next. */
MUST_CHECK enum status code_list_follow(struct code_list *list, uint64_t first, size_t entry_size,
                                        enum status (*visit)(struct code_list *list, struct cursor *entry,
                                                             int64_t age));

/* registries.c */
const struct registries *module_registries(struct unspool_module *module);
