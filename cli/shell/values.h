/* The shell's commands that look at variables and memory. */
#pragma once

#include "cli/shell/session.h"

bool shell_run_info(struct shell *shell, char **arguments);
bool shell_run_print(struct shell *shell, char **arguments);

/* An address in hex, a register or a symbol, each with any offset; or an expression. */
MUST_CHECK bool shell_parse_address(struct shell *shell, const char *word, uint64_t *address);

/* The number of a register that is known in this frame; -1 after a complaint. */
int shell_known_register(struct shell *shell, const struct unspool_registers *registers, const char *name);
