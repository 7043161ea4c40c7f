/* A second way to the backtrace object, for gdb's Python unwinders. They cannot send a packet of their own, because gdb
 * then discards the frame that it is building, but they can search and read memory. */
#pragma once

#include "stub/packets/packet.h"

/* Answers a search that is really a request for a backtrace; false for any other search. */
bool backtrace_answer_search(struct request *request, uint64_t address, struct span pattern);

/* As `process_read`, except for the reads that collect such a backtrace. */
size_t backtrace_or_memory_read(struct request *request, uint64_t address, void *bytes, size_t size);
