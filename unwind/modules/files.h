/* The files behind a module, for the readers of names and lines. Unlike module.h, these may allocate and open files. */
#pragma once

#include "unwind/modules/image.h"
#include "unwind/modules/module.h"

/* The module's own file, or NULL if it is missing or does not match the target. */
struct image *module_image(struct unspool_module *module);

/* Whether a file was found and turned down, with a warning. */
bool module_file_mismatched(struct unspool_module *module);

/* Its separate debug file, or NULL. Each kind of search is made once. A walk never downloads; a debug file that arrives
 * later lends its symbols too, unless the space is prepared. */
struct image *module_debug_image(struct unspool_module *module, bool download);

/* The search itself, in debug_file.c. The module closes the result. */
struct image *debug_file_find(struct unspool_module *module, bool download);

/* The options and CPU of the module's space. `debug_dirs` is never NULL here. */
const struct unspool_space_options *module_options(const struct unspool_module *module);
const struct unspool_arch *module_arch(const struct unspool_module *module);

/* Opens any file as the target names it, through `open_file` (with an empty address range) or under the sysroot. */
int module_open_target_file(const struct unspool_module *module, const char *path);

/* Passes one line to the space's `warn`. */
PRINTF_LIKE(2) void module_warn(const struct unspool_module *module, const char *format, ...);

/* Room for what unwind/symbols/ keeps about a module. It starts zeroed, and is released before the images close. */
struct module_attachment {
    void *data;
    void (*release)(void *data);
};

struct module_attachment *module_attachment(struct unspool_module *module);

/* The same for unwind/tables/. */
struct module_attachment *module_table_attachment(struct unspool_module *module);
