/* Keeping a client that has guessed wrong, or has the wrong file, from corrupting a program with a breakpoint. */
#pragma once

#include "target/debug/traced.h"

/* May correct `kind`, which is the Z0 packet's. A refusal sets errno, and leaves its reason as a warning. */
MUST_CHECK bool vet_breakpoint(struct process *process, uint64_t address, unsigned *kind);

/* The kind for an address that came with none. Where the CPU has two instruction sets, it fails unless one is plain. */
MUST_CHECK bool vet_choose_kind(struct process *process, uint64_t address, unsigned *kind);
