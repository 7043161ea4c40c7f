/* A line on a terminal's standard error that says what is being done, once that has taken a second. */
#pragma once

#include "base/common.h"

/* Names the work in hand. The clock runs from the first call after a `progress_end`. */
PRINTF_LIKE(1) void progress_show(const char *format, ...);
void progress_end(void);

/* Take the line away while something else is written between these two. */
void progress_suspend(void);
void progress_resume(void);
