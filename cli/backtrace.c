#include "cli/backtrace.h"

#include "cli/output/output.h"

bool backtrace_print(struct printer *printer, struct trace *trace)
{
    if (trace->options->group && !trace_group(trace))
        return false;
    if (trace->options->json)
        output_json(printer, trace);
    else
        output_text(printer, trace);
    printer_flush(printer);
    source_report_warnings(trace->source);
    return true;
}

int backtrace_status(const struct trace *trace)
{
    for (size_t i = 0; trace->options->strict && i < trace->stacks.count; i++)
        if (trace->stacks.items[i].end != UNSPOOL_END_OUTERMOST)
            return EXIT_INCOMPLETE;
    return 0;
}

/* The target is let go as early as it can be, and always before printing, which a pager may hold up. */
static int trace_once(struct source *source, struct printer *printer)
{
    const struct options *options = source->options;
    struct trace trace = {.source = source, .options = options};
    bool ok = trace_walk(&trace);
    source_release_after(source, NEEDED_FOR_WALK);
    ok = ok && (!options->json || trace_list_modules(&trace));
    source_release_after(source, NEEDED_FOR_MODULES);
    ok = ok && trace_name(&trace);
    source_release_after(source, NEEDED_FOR_NAMES);
    ok = ok && backtrace_print(printer, &trace);

    int status = ok ? backtrace_status(&trace) : EXIT_UNREADABLE;
    trace_free(&trace);
    return status;
}

/* Prints a trace for each process that a fatal signal reaches, until the program ends. */
static int follow_program(struct source *source, struct printer *printer)
{
    bool has_printed = false;
    while (source->state != SOURCE_GONE) {
        if (source->state == SOURCE_STOPPED && !source->operations->resume(source))
            return EXIT_UNREADABLE;
        if (!source->operations->wait(source, -1))
            return EXIT_UNREADABLE;
        if (source->state != SOURCE_STOPPED)
            continue;
        if (has_printed && !source->options->json)
            buffer_add_char(&printer->text, '\n');
        has_printed |= trace_once(source, printer) != EXIT_UNREADABLE;
    }
    if (!has_printed && source->options->json)
        output_json(printer, &(struct trace){.source = source, .options = source->options});
    printer_drop_old_text(printer);
    return source->exit_status;
}

int backtrace_main(const struct options *options)
{
    struct printer printer;
    if (!printer_open(&printer, options->output))
        return EXIT_UNREADABLE;
    struct source source;
    int status = EXIT_UNREADABLE;
    if (source_open(&source, options))
        status = options->target == TARGET_PROGRAM ? follow_program(&source, &printer) : trace_once(&source, &printer);
    else if (source.exit_status > 0)
        status = source.exit_status;
    source_close(&source);
    return printer_close(&printer) || status ? status : EXIT_UNREADABLE;
}
