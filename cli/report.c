#include "cli/report.h"

#include "cli/diagnostic.h"
#include "target/open.h"

struct target *command_create_target(const struct options *options)
{
    struct target *target = target_create_empty(&options->target);
    if (!target)
        complain("out of memory");
    return target;
}

bool report_failure(struct target *target, bool ok)
{
    if (target->failure.size > 0 || target->failure.failed)
        complain("%s", target->failure.failed ? "out of memory" : target->failure.data);
    buffer_free(&target->failure);
    return ok;
}

void report_warnings(struct target *target)
{
    report_failure(target, true);
    for (; target->warnings_reported < target->warnings.count; target->warnings_reported++)
        complain("warning: %s", target->warnings.items[target->warnings_reported]);
}

void command_close_target(struct target *target)
{
    if (!target)
        return;
    target->warnings_reported = target->warnings.count;
    target_release(target);
    report_warnings(target);
    target_destroy(target);
}
