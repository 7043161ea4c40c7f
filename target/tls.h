/* Thread-local variables under glibc and musl, with no libthread_db and no symbols. */
#pragma once

#include "base/status.h"
#include "target/target.h"

/* Where a stopped thread keeps a module's variables. `link_map` is the module's entry in the dynamic linker's list, or
 * 0 for the program. STATUS_ABSENT if the thread has none yet. */
MUST_CHECK enum status tls_block_address(struct thread *thread, uint64_t link_map, uint64_t *address);
