/* Making a core seekable: one that is compressed or comes through a pipe is copied to a temporary file. */
#pragma once

#include "target/inspect.h"
#include "target/ops.h"
#include "target/request.h"
#include "target/space.h"

/* Opens `path` ("-" is standard input), which messages call `name`. A descriptor, or -1 with a failure. A stream
 * that ends early or is damaged gives what came before, with a warning. */
int spool_open(struct target *target, const char *path, const char *name);
