/* The functions that were left by a jump between a frame and its caller. */
#pragma once

#include "cli/trace.h"

/* What is unknown is NULL or 0. */
struct tail_call {
    const char *function;
    const char *file;
    unsigned line;
    char made_up_name[24]; /* `function` points here if it has no symbol */
};

/* The nth of them, innermost first, for an index into the trace's frames. False past the last. Call-site information
 * gives all of them and their lines; without it, the code gives only the outermost. */
bool trace_tail_call(const struct trace *trace, size_t frame, size_t nth, struct tail_call *call);
