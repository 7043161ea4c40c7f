/* If the server is killed, the kernel resumes every stopped thread at once, and no watcher is that quick. So a program
 * that we attached to waits for its client with nothing of ours in its way. */
#pragma once

#include "target/debug/traced.h"

/* Call this when the client is told of a stop. `stopped` is its thread, or NULL. */
void target_park(struct target *target, struct thread *stopped);
