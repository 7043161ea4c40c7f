/* Where the function around an address begins, in code that has no symbol: by its table entry, or else by the search
 * that the walk makes, which costs far less than a sweep. */
#pragma once

#include "unwind/emulate/engine/emulator.h"

struct start_finder;

/* With NULL for `memory` it reads only files, so the target may be running or gone. NULL when out of memory. */
struct start_finder *start_finder_create(struct unspool_space *space, const struct unspool_memory *memory);
void start_finder_destroy(struct start_finder *finder); /* takes NULL */

/* `address` is inside an instruction, as a frame's `lookup_pc` is. Neighbouring addresses are fastest in a row. */
bool start_finder_find(struct start_finder *finder, uint64_t address, struct function *function);

enum {
    DISCOVERED_NAME_SIZE = 24,
};

/* The name of such a function, from its link-time address. */
void discovered_name(uint64_t start, char name[static DISCOVERED_NAME_SIZE]);
