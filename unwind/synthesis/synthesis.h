/* The rows and names that a module lacks, ready for a writer. docs/synthesis.md describes the formats. */
#pragma once

#include "unwind/elf/elf_bytes.h"
#include "unwind/sweep/starts.h"
#include "unwind/sweep/sweep.h"

typedef ARRAY(struct range) range_array;

/* A function that no symbol names. */
struct discovery {
    struct range range;
    uint64_t pointer; /* its start, with any mode bit */
    bool is_trampoline;
};

/* A row that no sweep found. */
struct given_row {
    struct range range;
    const struct row *row;
};

/* Addresses are the space's. The writers take the load bias off. */
struct synthesis {
    const struct unspool_arch *arch;
    struct unspool_space *space;
    struct unspool_module *module;
    const struct elf_headers *headers;
    struct image *image; /* NULL where there is only memory, which serves for a companion or a stand-in */
    uint64_t bias;
    range_array code;
    range_array tabled; /* the entries of the module's own CFI */
    struct chart chart; /* of the rest */
    ARRAY(struct discovery) discoveries;
    const struct given_row *given;
    size_t given_count;
};

/* A part of a module to keep to. */
struct synthesis_scope {
    const struct range *ranges; /* sorted and disjoint; NULL for all */
    size_t range_count;
    const struct function *seeds; /* as a sweep's */
    size_t seed_count;
    void (*progress)(void *context); /* called every few milliseconds; may be NULL */
    void *context;
};

/* STATUS_ABSENT if the module has no headers. Free the result whatever the status. */
MUST_CHECK enum status synthesis_make(struct unspool_space *space, struct unspool_module *module,
                                      const struct synthesis_scope *scope, struct synthesis *synthesis);

/* Lists the functions that no symbol names. */
MUST_CHECK enum status synthesis_discover(struct synthesis *synthesis);
void synthesis_free(struct synthesis *synthesis);

#define AUTO_SYNTHESIS __attribute__((cleanup(synthesis_free)))

/* Takes a row and the bytes that it holds for. `begins` is set at a function's first. */
struct row_sink {
    void (*take)(void *context, struct range bytes, const struct row *row, bool begins);
    /* Whether it wants the module's own entry that starts there too; NULL for none. */
    bool (*wants_own)(void *context, uint64_t start);
    void *context;
};

/* Gives the sink each function's rows in order. */
void synthesis_list_rows(const struct synthesis *synthesis, struct row_sink sink);

/* In bytes. Padding and data count nowhere. */
struct coverage {
    uint64_t code;
    uint64_t tabled;
    uint64_t synthesized;
    size_t functions; /* that gained rows */
};

struct coverage synthesis_coverage(const struct synthesis *synthesis);

void discovery_name(const struct synthesis *synthesis, const struct discovery *discovery,
                    char name[static DISCOVERED_NAME_SIZE]);

/* Whether a file is firmware, by its headers: Linux programs load theirs, and run where they are loaded. */
bool image_is_firmware(const struct image *image);
