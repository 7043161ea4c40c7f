/* A library that was opened after the space was prepared, as far as its own memory shows it. Reading one takes no lock
 * and allocates nothing, since a single module stands for each in turn. It has tables, a build id and exported names.
 */
#pragma once

#include "unwind/modules/module.h"

struct late_module;

/* For the space's target. NULL when out of memory. It is never freed. */
struct late_module *late_module_create(struct unspool_space *space);

/* The library whose ELF header lies at `header`, or NULL. It and `path` must live until the next call. */
struct unspool_module *late_module_read(struct late_module *late, uint64_t header, const char *path);

/* For when it may have been closed. */
void late_module_forget(struct late_module *late);

/* The one that was last read, if it holds the address. */
struct unspool_module *late_module_at(struct late_module *late, uint64_t address);

/* Copies the name of the exported function that holds an address of that one. */
bool late_module_symbol(struct late_module *late, uint64_t address, char *name, size_t size, uint64_t *start);
