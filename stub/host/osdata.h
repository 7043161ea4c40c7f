/* The tables of gdb's `info os`, from /proc. */
#pragma once

#include "base/buffer.h"

/* Appends a table as XML; the type "" lists the others. A type that does not exist adds nothing. */
void osdata_write(const char *type, struct buffer *out);
