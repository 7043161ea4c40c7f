/* Reading a file that is used whole. */
#pragma once

#include "target/target.h"

enum {
    WHOLE_FILE_LIMIT = 1 << 30,
};

/* These append, or record a failure. The path "-" is standard input. */
MUST_CHECK bool whole_file_read(struct target *target, const char *path, struct buffer *bytes);
MUST_CHECK bool whole_file_read_from(struct target *target, int fd, const char *name, struct buffer *bytes);

/* What a message calls it. */
const char *whole_file_name(const char *path);
