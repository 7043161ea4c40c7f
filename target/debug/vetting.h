/* Keeping a client that has guessed wrong, or has the wrong file, from corrupting a program with a breakpoint. */
#pragma once

#include "target/debug/traced.h"

/* As `trap_table_plant`, for a Z0 packet's `kind`, or 0 for none. A refusal also leaves its reason as a warning. */
struct trap *vet_and_plant(struct process *process, uint64_t address, unsigned kind);
