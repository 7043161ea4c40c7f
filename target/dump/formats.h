/* Knows a crash dump by its content, alone in a file or inside a serial log. */
#pragma once

#include "target/dump/crash.h"

/* Which dump was read. */
struct crash_origin {
    const struct crash_format *format;
    unsigned line;   /* where it starts; 0 in a binary file */
    unsigned number; /* from 1 */
    unsigned count;  /* of the dumps in the log */
};

/* Of several dumps, reads the last that is whole, or failing that the last that shows anything. STATUS_ABSENT if there
 * is none; STATUS_CORRUPT, with the crash's `error`, if none can be read. Free the crash whatever the result. */
MUST_CHECK enum status crash_read(struct crash *crash, struct span bytes, struct crash_origin *origin);
