/* What the terminal behind a descriptor can show, if there is one. */
#pragma once

#include "base/common.h"

bool terminal_takes_escapes(int fd);

/* In columns; 0 if it is not a terminal, or does not say. */
size_t terminal_width(int fd);
