/* Arguments and local variables, in text and in JSON. */
#pragma once

#include "cli/output/printer.h"
#include "cli/trace.h"

/* "name = value", and the end of the line. */
void output_variable(struct printer *printer, const struct variable *variable);

/* Those of one inline level of a frame: as indented lines, or as members that go on from others of a JSON object. */
void output_variables(struct printer *printer, const struct trace *trace, const struct trace_frame *frame, size_t level,
                      size_t indent);
void output_variables_json(struct buffer *out, const struct trace *trace, const struct trace_frame *frame,
                           size_t level);
