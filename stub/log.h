/* What the server says on standard error, and its packet log. Each call writes one line, whatever bytes it is given. */
#pragma once

#include "base/common.h"

/* Progress, in the words that scripts expect of gdbserver: "Listening on port 2345". */
PRINTF_LIKE(1) void log_notice(const char *format, ...);

/* A failure or a warning, after the program's name. */
PRINTF_LIKE(1) void log_error(const char *format, ...);
void log_set_error_prefix(const char *prefix);

/* These write only while debugging is on. `direction` is "<-" for a request and "->" for a reply. */
PRINTF_LIKE(1) void log_debug(const char *format, ...);
void log_packet(const char *direction, const void *payload, size_t size);

void log_set_debug(bool on);

/* "timestamp" or "all" puts the time before debugging output, and "none" does not. Of a list, the last counts.
 * False for anything else. */
MUST_CHECK bool log_set_format(const char *list);

/* Sends debugging output to a file, or for NULL back to standard error. False with errno set. */
MUST_CHECK bool log_set_file(const char *path);
