/* Making a stopped thread call the kernel for us. The call cannot block, so this is the one place where we run a
 * thread and wait for it. Its code goes over the program's entry point, which no other thread will reach. */
#pragma once

#include "target/debug/traced.h"

MUST_CHECK bool thread_map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection,
                                  uint64_t *address);
bool thread_unmap_memory(struct thread *thread, uint64_t address, uint64_t size);

/* Takes a thread that is outside any system call into a new stop, without running any of its code. */
bool thread_stop_afresh(struct thread *thread);
