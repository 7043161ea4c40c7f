/* What lldb is told about stopped threads before it asks. */
#pragma once

#include "stub/connection.h"

/* Appends to a stop reply the top of the thread's stack, and why the other threads stopped. */
void lldb_stop_memory_write(struct buffer *out, struct connection *connection, struct thread *thread);
