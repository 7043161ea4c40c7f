/* The files behind a module, for the readers of names and lines. Unlike module.h, these may allocate and open files. */
#pragma once

#include "unwind/elf/elf_bytes.h"
#include "unwind/modules/module.h"

#include <unspool/names.h>

struct map;

/* Spaces that are given one pool open each file once between them. The pool starts zeroed and outlives them, and only
 * one thread may use them. */
void space_share_files(struct unspool_space *space, struct map *pool);

/* Unlike `space_module_at`, it reads nothing, and so knows only the files' modules that have been asked for before. */
struct unspool_module *space_known_module_at(const struct unspool_space *space, uint64_t address);

/* Reading a device's memory can change the device. */
bool space_is_device(const struct unspool_space *space, uint64_t address);

/* The module's own file, or NULL if it is missing or does not match the target. */
struct image *module_image(struct unspool_module *module);

/* These three need no libelf. The headers are NULL unless they truly describe what is loaded. The descriptor is the
 * caller's, or -1; its file has not been checked against the target. */
const struct elf_headers *module_headers(const struct unspool_module *module);
int module_open_file(const struct unspool_module *module);
struct elf_symbols module_dynamic_symbols(struct unspool_module *module);

/* Its separate debug file, or NULL. Each kind of search is made once. A walk never downloads; a debug file that arrives
 * later lends its symbols too, unless the space is prepared. */
struct image *module_debug_image(struct unspool_module *module, bool download);

enum {
    SYMBOL_ALIAS_LIMIT = 64, /* names kept for one address */
};

/* Every name of the function that holds `address`, the best first. Gives how many. */
size_t module_symbol_names_at(struct unspool_module *module, uint64_t address, const char *names[SYMBOL_ALIAS_LIMIT]);

/* The function or variable at an address of a module that `space_module_at` gave, and the address of either. */
bool module_any_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol);
bool module_any_symbol_named(struct unspool_module *module, const char *name, uint64_t *address);

/* The address of an exported symbol of any type, or 0. */
uint64_t module_exported_address(struct unspool_module *module, const char *name);

/* The MiniDebugInfo inside its file, or NULL. */
struct image *module_embedded_image(struct unspool_module *module);

const struct unspool_arch *module_arch(const struct unspool_module *module);
const char *module_path(const struct unspool_module *module);

/* Passes one line to the space's `warn`. */
PRINTF_LIKE(2) void module_warn(const struct unspool_module *module, const char *format, ...);

/* Where unwind/tables/ keeps its indexes of a module. It starts as NULL. */
struct cfi_tables **module_cfi_tables(struct unspool_module *module);
