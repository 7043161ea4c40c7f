/* `unspool serve`: the debug server, over a target that is not a process of this machine. */
#include "cli/serve.h"

#include "base/cleanup.h"
#include "cli/diagnostic.h"
#include "cli/report.h"
#include "stub/log.h"
#include "stub/service.h"
#include "target/open.h"

#include <inttypes.h>
#include <string.h>

/* COMM and its guards mean what they do to the server, so its parser reads them. */
static bool parse_link(const struct options *options, struct invocation *line)
{
    const string_list *given = &options->server_words;
    AUTO_FREE const char **words = calloc(given->count + 4, sizeof *words);
    if (!words)
        return complain("out of memory");
    const char **next = words;
    *next++ = "serve";
    for (size_t i = 0; i < given->count; i++)
        *next++ = given->items[i];
    *next++ = "--";
    *next = options->input;
    AUTO_BUFFER struct buffer message = {0};
    if (invocation_parse((char **)words, true, line, &message) != INVOCATION_SERVE)
        return complain("%s", buffer_string(&message));
    const char *core = options->target.core;
    return line->address.transport != RSP_STDIO || !core || strcmp(core, "-") != 0 ||
           complain("standard input cannot bring both the core and the debugger; serve it at a port or a socket");
}

/* gdb does not say why a remote target was found stopped. */
static void announce(const struct target *target)
{
    const struct thread_snapshot *first = target->processes->threads->snapshot;
    if (first->signal[0])
        log_notice("Thread %" PRIu64 " received %s", first->tid, first->signal);
    if (first->note[0])
        log_notice("%s", first->note);
}

int serve_main(const struct options *options)
{
    struct invocation line;
    if (!parse_link(options, &line))
        return EXIT_USAGE;
    log_set_error_prefix("unspool: ");
    struct target *target = command_create_target(options);
    bool ok = target && report_failure(target, target_open(target));
    if (ok) {
        report_warnings(target);
        announce(target);
        ok = service_run(&line, target);
    }
    command_close_target(target);
    return ok ? 0 : EXIT_UNREADABLE;
}
