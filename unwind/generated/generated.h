/* Code that a target generated at run time. Its registrations are read as data, once for each refresh. */
#pragma once

#include "unwind/tables/tables.h"

#include <unspool/names.h>

struct generated;

/* The addresses at which one module keeps its registrations; 0 for those that it does not have. */
struct registries {
    bool searched;
    uint64_t gdb_descriptor;
    uint64_t libunwind_list;
    struct range ours; /* there is one for each source file that included the header, and any may be the one in use */
};

/* The module for generated code at `address`, or NULL. */
struct unspool_module *generated_module_at(struct unspool_space *space, uint64_t address);
bool generated_symbol_at(struct unspool_space *space, uint64_t address, struct unspool_symbol *symbol);
MUST_CHECK enum status generated_prepare(struct unspool_space *space);
void generated_free(struct generated *generated); /* takes NULL */

/* Whether a module stands for a whole list of registrations, rather than for an ELF file. The next two serve those, in
 * place of `module_function_before` and `cfi_find_row`. */
bool module_is_code_list(const struct unspool_module *module);
bool code_list_function_before(struct unspool_module *module, uint64_t address, struct module_function *function,
                               uint64_t *next_start);
MUST_CHECK enum status code_list_find_row(const struct table_query *query, struct row *row,
                                          struct table_extent *extent);
