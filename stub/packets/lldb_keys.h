/* The "key:value;" pairs of lldb's replies. */
#pragma once

#include "base/buffer.h"

/* The value is hex-encoded. */
void lldb_put_text(struct buffer *out, const char *key, const char *text);
