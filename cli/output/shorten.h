/* Fitting text to a terminal's columns. The text must have been escaped for a terminal. */
#pragma once

#include "base/buffer.h"

/* The columns that a terminal shows, given that the only escapes are our own colours. */
size_t visible_width(const char *text);

/* Appends `text`, with "..." in place of as much of its middle as will not fit. */
void shorten_text(struct buffer *out, const char *text, size_t width);

/* The same for a function's name, which first loses the insides of its template arguments and parameter lists, and
 * then those lists and its return type. */
void shorten_function(struct buffer *out, const char *name, size_t width);

/* The width of a function's name once its lists are empty. */
size_t function_outline_width(const char *name);
