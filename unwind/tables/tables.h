/* Readers of unwind tables. Each gives STATUS_ABSENT when its table says nothing about the address. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "unwind/modules/module.h"

struct table_query {
    const struct unspool_arch *arch;
    struct unspool_module *module;
    const struct unspool_memory *memory; /* for tables that no local file holds */
    struct arena *scratch;               /* released by the caller afterwards */
    uint64_t address;                    /* inside the instruction: a return address has had its one taken off */
};

/* Where a row and the table entry that gave it apply. */
struct table_extent {
    struct range row;
    struct range function;
    bool is_for_exceptions; /* it is a file's .eh_frame, which tools that move code have to keep right */
};

/* From .eh_frame, then .debug_frame. An expression that is only a register plus a constant, or the word there, comes
 * back as a plain rule. A return-address column with no rule comes back as the value of that register. */
MUST_CHECK enum status cfi_find_row(const struct table_query *query, struct row *row, struct table_extent *extent);

/* The first function that CFI covers and that starts at or after the query's address. */
MUST_CHECK enum status cfi_next_function(const struct table_query *query, struct range *function);

/* Builds now whatever indexes the two functions above would build on first need. */
MUST_CHECK enum status cfi_prepare(struct unspool_module *module);

/* For a prepared module with no file that now stands for another. It allocates nothing, and so takes only the linker's
 * own index. */
void cfi_prepare_again(struct unspool_module *module);

struct cfi_tables;
void cfi_tables_free(struct cfi_tables *tables); /* takes NULL */

/* Runs one of a row's expressions. `cfa` is pushed first, or is NULL for the CFA's own rule. STATUS_ABSENT means that
 * it needs a register which is not known. */
MUST_CHECK enum status cfi_evaluate(const struct unspool_arch *arch, struct span expression,
                                    const struct unspool_registers *registers, const struct unspool_memory *memory,
                                    const uint64_t *cfa, uint64_t *result);

/* The word at `base` + `index` words + `offset`, plus `addend`. The first two are registers. */
struct indexed_word {
    unsigned base, index;
    int64_t offset, addend;
};

/* Writes that as the row's first expression, and gives its rule; or an undefined one, if the numbers are too large. */
struct rule cfi_indexed_word(const struct unspool_arch *arch, struct indexed_word word, struct row *row);

/* SFrame. Of the preserved registers, its rows recover only the frame pointer. */
MUST_CHECK enum status sframe_find_row(const struct table_query *query, struct row *row, struct table_extent *extent);

/* ARM's index. The row is right at call sites only, and "cannot unwind" is STATUS_ABSENT. */
MUST_CHECK enum status exidx_find_row(const struct table_query *query, struct row *row, struct table_extent *extent);

/* PA-RISC's descriptors have no save offsets, so they only tell the emulator where a function lies. `link` gets the
 * register that holds its return address on entry. */
MUST_CHECK enum status parisc_find_function(const struct table_query *query, struct range *function, unsigned *link);
