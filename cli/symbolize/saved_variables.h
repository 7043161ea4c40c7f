/* The arguments and local variables in a saved trace, which only the machine that saved it could read. */
#pragma once

#include "cli/symbolize/json_reader.h"
#include "cli/trace.h"

/* Reads one item of "args" or "locals", for an inline level of the frame that is about to be added to `trace`. */
void saved_variable_read(struct json_reader *reader, struct trace *trace, size_t level, bool is_argument);
