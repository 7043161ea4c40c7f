/* The way out of a chip's handlers, for a debugger that does not know it. No table can describe it, since it depends on
 * state such as the task that was running. So the debugger gets rows that read the caller's registers from addresses
 * that the server answers itself, with what its own walk finds. */
#pragma once

#include "stub/companions/companions.h"

bool crossings_are_needed(const struct connection *connection, const struct process *process);
MUST_CHECK bool crossings_make_file(struct connection *connection, struct unspool_module *program,
                                    struct companion *companion);

/* Whether an address is one that those rows read or return to. */
bool crossings_own(struct connection *connection, uint64_t address);

/* Gives the count of leading bytes that are known. A request for memory names no thread, so the `likeliest`, which may
 * be NULL, is tried before the others. */
size_t crossings_read(struct connection *connection, struct thread *likeliest, uint64_t address, void *bytes,
                      size_t size);

/* Whether the client cannot get from the thread's handlers to what they interrupted. If so, `interrupted` is that. */
bool crossings_strand(struct connection *connection, struct thread *thread, struct unspool_registers *interrupted);
