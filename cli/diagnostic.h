/* One-line messages on standard error. Whatever they quote stays text. */
#pragma once

#include "base/common.h"

/* Prints "unspool: MESSAGE". Returns false, so that a failing function can end with `return complain(...)`. */
PRINTF_LIKE(1) bool complain(const char *format, ...);

/* Prints a stub's own lines, with no prefix. */
void print_console_output(const char *text);
