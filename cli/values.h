/* Arguments and local variables for the frames of a trace. The target must be stopped. A function here that returns
 * false has printed the cause. */
#pragma once

#include "cli/trace.h"
#include "unwind/values/values.h"

/* `trace_walk` and `trace_read_values`, for any target. A live process is stopped only briefly, where that can be. */
MUST_CHECK bool trace_walk_with_values(struct trace *trace);

/* Sets the trace's variables, as its options ask. */
MUST_CHECK bool trace_read_values(struct trace *trace);

/* The variables of one inline level of a frame in `trace->frames`, once that has its name. Gives how many. */
size_t trace_variables(const struct trace *trace, const struct trace_frame *frame, size_t level,
                       const struct variable **first);

/* For one frame of a stack. Its variables have the frame number 0. */
MUST_CHECK bool frame_read_variables(const struct trace *trace, const struct trace_stack *stack, size_t number,
                                     struct variables *variables);
MUST_CHECK bool frame_evaluate(const struct trace *trace, const struct trace_stack *stack, size_t number,
                               const char *expression, struct evaluation *evaluation);
