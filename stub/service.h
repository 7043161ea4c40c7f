#pragma once

#include "stub/invocation.h"

/* Does what a command line asks, over the `given` target if that is not NULL. False after logging why. */
bool service_run(struct invocation *line, struct target *given);
