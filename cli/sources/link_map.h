/* Finding shared libraries from the dynamic linker's own list, for a target that has no memory map. */
#pragma once

#include "cli/sources/source.h"
#include "unwind/elf/image.h"

/* Adds the interpreter (if `interpreter_base` is not 0) and each library of `executable` to the source's space. What
 * cannot be read or opened becomes a warning. */
void link_map_add_libraries(struct source *source, const struct image *executable, uint64_t load_bias,
                            uint64_t interpreter_base);

/* A string of less than PATH_MAX bytes in the target's memory, for the caller to free; NULL if it cannot be read. */
char *source_read_path(const struct source *source, uint64_t address);
