/* Text in an array of fixed size, which is cut to fit. Unlike snprintf, this is safe in a signal handler. */
#pragma once

#include "base/common.h"

#include <stdarg.h>

struct fixed_text {
    char *text;
    size_t size;
    size_t length;
};

struct fixed_text fixed_text_begin(char *text, size_t size);

/* The formats are %s, %c, %u and %x. A number may be a uint64_t, and may have a width to fill with zeros. */
PRINTF_LIKE(2) void fixed_text_add(struct fixed_text *line, const char *format, ...);
void fixed_text_add_list(struct fixed_text *line, const char *format, va_list arguments);
