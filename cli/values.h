/* Arguments and local variables for the frames of a trace. The target must be stopped. A function here that returns
 * false has printed the cause. */
#pragma once

#include "cli/trace.h"
#include "unwind/values/values.h"

/* For one frame of a stack. Its variables have the frame number 0. */
MUST_CHECK bool frame_read_variables(const struct trace *trace, const struct trace_stack *stack, size_t number,
                                     struct variables *variables);
MUST_CHECK bool frame_evaluate(const struct trace *trace, const struct trace_stack *stack, size_t number,
                               const char *expression, struct evaluation *evaluation);
