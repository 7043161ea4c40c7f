/* What the backtraces of one target, of several processes and of a saved trace have in common. */
#pragma once

#include "cli/output/printer.h"
#include "cli/trace.h"

/* Takes from the target all that a trace needs before its names, and lets it go if it can. False after a complaint. */
MUST_CHECK bool backtrace_capture(struct trace *trace);

/* Prints a named trace as its options ask, with the target's warnings. False after a complaint. */
MUST_CHECK bool backtrace_print(struct printer *printer, struct trace *trace);

/* The same as JSON on one line. */
MUST_CHECK bool backtrace_print_line(struct printer *printer, struct trace *trace);

/* The exit status for a trace that was printed. */
int backtrace_status(const struct trace *trace);
