#include "cli/download.h"

#include "base/path.h"
#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/interrupt.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char clear_line[] = "\r\033[K";

static bool show_progress(void *context, const char *name, uint64_t done, uint64_t total)
{
    (void)context;
    if (isatty(STDERR_FILENO)) {
        AUTO_BUFFER struct buffer line = {0};
        buffer_printf(&line, "%sdownloading debug information for ", clear_line);
        text_escape_terminal(&line, path_base_name(name));
        if (total)
            buffer_printf(&line, ": %" PRIu64 " of %" PRIu64 " KiB", done >> 10, total >> 10);
        fputs(buffer_string(&line), stderr);
    }
    return !interrupt_is_pending();
}

static void show_finish(void *context, const char *name, int error)
{
    if (isatty(STDERR_FILENO))
        fputs(clear_line, stderr);
    if (error == 0)
        complain("downloaded debug information for %s", name);
    else if (error == ELIBACC)
        target_warn(context, "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded");
    else if (error != ENOENT)
        target_warn(context, "debuginfod failed for %s: %s", name, strerror(error));
}

struct unspool_download_observer download_observer(struct target *target)
{
    return (struct unspool_download_observer){show_progress, show_finish, target};
}
