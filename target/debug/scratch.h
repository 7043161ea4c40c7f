/* Copies of the instructions under traps, in pages that we map in the target on first need. A slot holds one
 * instruction and a way back, is shared by all threads, and is never rewritten. */
#pragma once

#include "target/debug/traced.h"

const struct displaced_instruction *displaced_decode(struct process *process, struct trap *trap, struct code_point at);
bool displaced_copy(struct thread *thread, struct trap *trap, struct code_point at);

/* Maps a whole page for another use. It goes when the others do. */
MUST_CHECK bool scratch_reserve(struct thread *thread, int protection, uint64_t *address);
void scratch_unmap(struct process *process);
