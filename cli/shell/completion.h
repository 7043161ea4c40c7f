/* Completing commands, thread ids and registers. */
#pragma once

#include "cli/shell/session.h"

/* For the caller to free: a word that could come next in `line` and begins with `start`, or NULL when there are no
 * more. `position` starts at 0. */
char *shell_complete(const struct shell *shell, const char *line, const char *start, size_t *position);
