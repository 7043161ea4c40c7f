#include "cli/download.h"

#include "base/path.h"
#include "cli/diagnostic.h"
#include "cli/interrupt.h"
#include "cli/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool show_progress(void *context, const char *name, uint64_t done, uint64_t total)
{
    (void)context;
    if (total)
        progress_show("downloading debug information for %s: %" PRIu64 " of %" PRIu64 " KiB", path_base_name(name),
                      done >> 10, total >> 10);
    else
        progress_show("downloading debug information for %s", path_base_name(name));
    return !interrupt_is_pending();
}

static void show_finish(void *context, const char *name, int error)
{
    progress_end();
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
