/* The lines above a stack: its threads, their signal and their note. */
#include "cli/output/output.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    NOTE_INDENT = 2,
};

static const struct trace_stack *next_alike(const struct trace *trace, const struct trace_stack *stack)
{
    return stack->next_alike ? &trace->stacks.items[stack->next_alike] : NULL;
}

/* Writes `1-3 "worker", 7 "io"`, with each name after the threads that share it. */
static void put_thread_list(struct buffer *out, const struct trace *trace, const struct trace_stack *stack)
{
    while (stack) {
        const struct thread_snapshot *first = stack->thread;
        uint64_t last = first->tid;
        while ((stack = next_alike(trace, stack)) && stack->thread->tid == last + 1 &&
               strcmp(stack->thread->name, first->name) == 0)
            last++;
        print_decimal(out, first->tid);
        if (last != first->tid)
            buffer_printf(out, "-%" PRIu64, last);
        if (*first->name && (!stack || strcmp(stack->thread->name, first->name) != 0)) {
            buffer_add_string(out, " \"");
            text_escape_terminal(out, first->name);
            buffer_add_char(out, '"');
        }
        if (stack)
            buffer_add_string(out, ", ");
    }
}

void output_thread_heading(struct printer *printer, const struct trace *trace, const struct trace_stack *stack)
{
    const struct thread_snapshot *thread = stack->thread;
    struct buffer *out = &printer->text;
    size_t count = 0;
    for (const struct trace_stack *member = stack; member; member = next_alike(trace, member))
        count++;

    print_style(printer, out, STYLE_HEADING);
    if (count == 1)
        buffer_add_string(out, "Thread ");
    else
        buffer_printf(out, "%zu threads: ", count);
    put_thread_list(out, trace, stack);
    if (*thread->signal) {
        print_style(printer, out, STYLE_ALARM);
        buffer_add_string(out, " (");
        text_escape_terminal(out, thread->signal);
        if (thread->has_fault_address)
            buffer_printf(out, " at 0x%" PRIx64, thread->fault_address);
        buffer_add_char(out, ')');
    }
    print_style(printer, out, STYLE_PLAIN);
    buffer_add_char(out, '\n');
    output_paragraph(printer, thread->note, NOTE_INDENT);
}
