/* What lldb is told about stopped threads before it asks. */
#pragma once

#include "stub/connection.h"

/* Appends "memory:ADDRESS=BYTES;" keys with the top of a thread's stack, for a stop reply. */
void lldb_stop_memory_write(struct buffer *out, struct connection *connection, struct thread *thread);
