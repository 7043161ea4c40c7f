/* The memory of a traced process, whether or not its threads are stopped. Reopen it after an exec. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

struct tracee_memory {
    pid_t tid; /* any live thread; the owner may replace it when that one exits */
    int fd;
};

MUST_CHECK bool tracee_memory_open(struct tracee_memory *memory, pid_t tid);
void tracee_memory_close(struct tracee_memory *memory);

/* These ignore page protection, as a debugger must. A read gives the count of leading bytes that it got. Some
 * kernels write code only through a stopped thread, and the write fails with EBUSY if there is none. */
size_t tracee_memory_read(const struct tracee_memory *memory, uint64_t address, void *bytes, size_t size);
MUST_CHECK bool tracee_memory_write(const struct tracee_memory *memory, uint64_t address, const void *bytes,
                                    size_t size);

/* These fail where the program's own access would fault. */
MUST_CHECK bool tracee_memory_load(const struct tracee_memory *memory, uint64_t address, void *bytes, size_t size);
MUST_CHECK bool tracee_memory_store(const struct tracee_memory *memory, uint64_t address, const void *bytes,
                                    size_t size);
