/* Keeping a client that has guessed wrong, or has the wrong file, from corrupting a program with a breakpoint. */
#pragma once

#include "target/debug/traced.h"

/* May correct `kind`, which is the Z0 packet's. A refusal sets errno, and leaves its reason as a warning. */
MUST_CHECK bool vet_breakpoint(struct process *process, uint64_t address, unsigned *kind);
