/* Names, lines and inlined calls for addresses. Unlike the walk, these allocate and open files. */
#ifndef UNSPOOL_NAMES_H
#define UNSPOOL_NAMES_H

#include <unspool/space.h>

struct unspool_symbol {
    const char *name; /* as the file has it, not demangled; it lives as long as the module */
    uint64_t start;
};

/* The function that holds `address`, from symbol tables alone. Pass a frame's `lookup_pc`. An address past a symbol's
 * end is UNSPOOL_ABSENT. */
UNSPOOL_API enum unspool_status unspool_space_symbol(struct unspool_space *space, uint64_t address,
                                                     struct unspool_symbol *symbol);

#endif
