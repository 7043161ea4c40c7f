/* Finding shared libraries from the dynamic linker's own lists, for a target that has no memory map. */
#pragma once

#include "target/target.h"
#include "unwind/elf/image.h"

/* Adds the interpreter and each library of `executable` to the process's space. What cannot be read or opened becomes
 * a warning. */
void process_add_libraries(struct process *process, struct image *executable, uint64_t load_bias);
