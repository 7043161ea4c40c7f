/* Stands between a debugger and another stub. It adds a kernel's tasks and the unwinder's frames, and passes on the
 * rest. */
#pragma once

#include "stub/invocation.h"
#include "target/request.h"

/* Before the target is opened: asks for no more of it than a relay needs. */
void relay_prepare(struct target_request *wishes);

/* Serves one debugger. `wishes` is the target's request, which the relay changes as it goes. */
MUST_CHECK bool relay_run(struct invocation *line, struct target *target, struct target_request *wishes);
