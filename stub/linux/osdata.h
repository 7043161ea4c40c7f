/* The tables of gdb's `info os`, from /proc. */
#pragma once

#include "base/buffer.h"

/* Appends a table as XML; the type "" lists the others. False for a type that does not exist. */
MUST_CHECK bool osdata_write(const char *type, struct buffer *out);
