/* What a command that launches a program by itself shares with the target that does. */
#pragma once

#include "target/target.h"

/* Records that exec failed with `error`, and gives the exit status for that. */
int program_refuse(struct target *target, const char *name, int error);
