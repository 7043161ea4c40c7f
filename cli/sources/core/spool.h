/* Making a core seekable: one that is compressed or comes through a pipe is copied to a temporary file. */
#pragma once

#include "cli/sources/source.h"

/* Opens `path` ("-" is standard input), which messages call `name`. A descriptor, or -1 after a complaint. A stream
 * that ends early or is damaged gives what came before, with a warning. */
int spool_open(struct source *source, const char *path, const char *name);
