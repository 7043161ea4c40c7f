/* A named trace as text or JSON. A failure is left in the printer. */
#pragma once

#include "cli/output/printer.h"
#include "cli/terminal.h"
#include "cli/trace.h"

void output_json(struct printer *printer, const struct trace *trace);
void output_text(struct printer *printer, const struct trace *trace);

/* The columns that lines are to fit; 0 for any number. */
static inline size_t output_width(const struct printer *printer, const struct options *options)
{
    return options->wide || options->verbose ? 0 : terminal_width(fileno(printer->file));
}

/* Its id and its command line. */
void output_process_heading(struct printer *printer, const struct trace *trace);

/* Parts of the text, for the shell. */
void output_thread_heading(struct printer *printer, const struct trace *trace, const struct trace_stack *stack);
void output_deadlocks(struct printer *printer, const struct trace *trace);
void output_frame(struct printer *printer, const struct trace *trace, const struct trace_stack *stack, size_t number);
void output_registers(struct printer *printer, const struct unspool_arch *arch,
                      const struct unspool_registers *registers, size_t indent);

/* Each line of foreign `text`, indented. */
void output_paragraph(struct printer *printer, const char *text, size_t indent);

/* Warns if the level has a source file that cannot be found. */
void output_check_source(const struct trace *trace, const struct unspool_level *level);

/* Lines `first` to `last` of the source file of `level`, with its own line marked. False if it has none of them. */
bool output_source(struct printer *printer, const struct options *options, const struct unspool_level *level,
                   unsigned first, unsigned last);
