/* Copies of what a live process's variables may be read from, so that it can run on while DWARF is read. */
#pragma once

#include "base/map.h"
#include "target/target.h"
#include "unwind/values/values.h"

/* It starts zeroed. */
struct still_memory {
    struct process *process;
    struct map blocks;
    ARRAY(uint64_t) lacked; /* addresses that were read but not copied, at any stop */
    bool was_lacking;       /* since the last stop; what was read is then not of one instant */
};

/* While the process is stopped. Copies the frames, what was lacked before, and what pointers in the frames lead to,
 * through `depth` of them. */
void still_memory_take(struct still_memory *still, struct process *process, const struct value_frame *frames,
                       size_t count, unsigned depth);

/* A memory reader, whose context is a struct still_memory. */
size_t still_memory_read(void *context, uint64_t address, void *bytes, size_t size);

void still_memory_free(struct still_memory *still);
