/* Debug sections of an object that was never linked. LLVM's JITs register such objects, with only the addresses of
 * their sections filled in. */
#pragma once

#include "unwind/elf/image.h"

/* The table of relocations that a section still needs, or NULL. */
const struct image_section *relocations_for(const struct image *image, const struct image_section *section);

/* Applies those that store a symbol's address, which are all that DWARF needs, to a copy of the section. */
void relocations_apply(struct image *image, const struct image_section *table, uint8_t *bytes, size_t size);
