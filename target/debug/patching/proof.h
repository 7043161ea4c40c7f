/* Whether code can be covered by a jump. */
#pragma once

#include "target/debug/patching/pad.h"
#include "target/target.h"

/* Why not, or NULL. The process's space is up to date. */
const char *proof_find_obstacle(struct process *process, const struct cover *cover);
