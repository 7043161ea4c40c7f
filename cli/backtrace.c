#include "cli/backtrace.h"

#include "cli/backtrace_steps.h"
#include "cli/output/output.h"
#include "cli/progress.h"
#include "cli/service.h"
#include "target/open.h"

#include <string.h>

static int trace_once(const struct options *options, struct target *target, struct printer *printer)
{
    struct trace trace = {.target = target, .options = options};
    progress_show("walking the stacks");
    bool ok = backtrace_capture(&trace);
    progress_show("looking up names");
    ok = ok && trace_name(&trace);
    target_release_after(target, NEEDED_FOR_NAMES);
    ok = ok && backtrace_print(printer, &trace);
    progress_end();

    int status = ok ? backtrace_status(&trace) : EXIT_UNREADABLE;
    trace_free(&trace);
    return status;
}

/* Prints a trace for each process that a fatal signal reaches, until the program ends. */
static int follow_program(const struct options *options, struct target *target, struct printer *printer)
{
    bool has_printed = false;
    while (target->state != TARGET_GONE) {
        if (target->state == TARGET_STOPPED && !report_failure(target, target->ops->follow->resume(target)))
            return EXIT_UNREADABLE;
        if (!report_failure(target, target->ops->follow->wait(target, -1)))
            return EXIT_UNREADABLE;
        if (target->state != TARGET_STOPPED)
            continue;
        if (has_printed && !options->json)
            buffer_add_char(&printer->text, '\n');
        has_printed |= trace_once(options, target, printer) != EXIT_UNREADABLE;
        if (has_printed)
            printer_drop_old_text(printer);
    }
    if (!has_printed && options->json)
        output_json(printer, &(struct trace){.target = target, .options = options});
    printer_drop_old_text(printer);
    report_warnings(target);
    return target->exit_status;
}

static int trace_target(const struct options *options, struct printer *printer)
{
    struct target *target = command_create_target(options);
    int status = EXIT_UNREADABLE;
    /* Whatever feeds a pipe or reaches a stub, such as ssh, may be asking for a password. */
    if (options->target.core && strcmp(options->target.core, "-") != 0)
        progress_show("reading the core");
    if (target && report_failure(target, target_open(target)))
        status = (options->target.kind == TARGET_PROGRAM ? follow_program : trace_once)(options, target, printer);
    else if (target && target->exit_status > 0)
        status = target->exit_status;
    command_close_target(target);
    return status;
}

int backtrace_main(const struct options *options)
{
    struct printer printer;
    if (!printer_open(&printer, options->output))
        return EXIT_UNREADABLE;
    int status = (options_name_several_processes(options) ? service_backtrace : trace_target)(options, &printer);
    return printer_close(&printer) || status ? status : EXIT_UNREADABLE;
}
