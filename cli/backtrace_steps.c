#include "cli/backtrace_steps.h"

#include "cli/output/output.h"
#include "cli/runtimes.h"
#include "cli/values.h"
#include "target/linux/proc.h"

bool backtrace_print(struct printer *printer, struct trace *trace)
{
    if (trace->options->group && !trace_group(trace))
        return false;
    runtimes_advise(trace);
    if (trace->options->json)
        output_json(printer, trace);
    else
        output_text(printer, trace);
    printer_flush(printer);
    report_warnings(trace->target);
    return true;
}

bool backtrace_print_line(struct printer *printer, struct trace *trace)
{
    printer_flush(printer);
    printer->joins_lines = true;
    bool ok = backtrace_print(printer, trace);
    printer->joins_lines = false;
    buffer_add_char(&printer->text, '\n');
    printer_flush(printer);
    return ok;
}

int backtrace_status(const struct trace *trace)
{
    if (trace->target->lacks_exe)
        return EXIT_UNREADABLE;
    for (size_t i = 0; trace->options->strict && i < trace->stacks.count; i++)
        if (trace->stacks.items[i].end != UNSPOOL_END_OUTERMOST)
            return EXIT_INCOMPLETE;
    return 0;
}

/* A program that renames itself, as a server's workers do, pads the rest of the room with NULs. */
static void read_command(struct trace *trace)
{
    struct buffer *command = &trace->command;
    if (!proc_read(process_live_tid(trace->target->processes), "cmdline", command))
        buffer_truncate(command, 0);
    size_t size = command->size;
    while (size && !command->data[size - 1])
        size--;
    buffer_truncate(command, size);
    if (size)
        buffer_add_char(command, '\0');
}

/* The target is let go as early as it can be, and always before printing, which a pager may hold up. */
bool backtrace_capture(struct trace *trace)
{
    struct target *target = trace->target;
    bool ok = target->request->needs_values ? trace_walk_with_values(trace) : trace_walk(trace);
    target_release_after(target, NEEDED_FOR_WALK);
    if (target->request->kind == TARGET_PROCESS || target->request->kind == TARGET_PROGRAM)
        read_command(trace);
    ok = ok && (!trace->options->json || trace_list_modules(trace));
    target_release_after(target, NEEDED_FOR_MODULES);
    return ok;
}
