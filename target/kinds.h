/* Each kind of target that can be opened. It gets a target with one empty process, and sets `ops` and `context` as soon
 * as there is something to clean up. */
#pragma once

#include "target/target.h"

MUST_CHECK bool process_target_open(struct target *target);
MUST_CHECK bool program_target_open(struct target *target);
MUST_CHECK bool core_target_open(struct target *target);
MUST_CHECK bool remote_target_open(struct target *target);
MUST_CHECK bool dump_target_open(struct target *target);

/* For a core that a device wrote, in a file that can seek. STATUS_ABSENT, with the target untouched, for any other. */
MUST_CHECK enum status crash_target_open(struct target *target, int fd, const char *name);
