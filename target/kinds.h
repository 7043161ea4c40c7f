/* Each kind of target that can be opened. It gets a target with one empty process, and sets `ops` and `context` as soon
 * as there is something to clean up. */
#pragma once

#include "target/target.h"

MUST_CHECK bool process_target_open(struct target *target);
MUST_CHECK bool program_target_open(struct target *target);
MUST_CHECK bool core_target_open(struct target *target);
MUST_CHECK bool remote_target_open(struct target *target);
MUST_CHECK bool dump_target_open(struct target *target);
