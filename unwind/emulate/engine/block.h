/* Executes one block: predicates, delay slots, and the choice of what a transfer of control is. */
#pragma once

#include "unwind/emulate/engine/run.h"

void run_block(struct run *run, struct node *node);

/* Executes a block again, leaving the graph as it is. True if it stopped at the key, with the state there. */
bool run_replay(struct run *run, struct node *node, uint64_t stop_key);

/* Marks the path if the number of a system call that makes a thread is in place. */
void run_note_system_call(struct run *run);

/* Decodes at the cost of some fuel. */
bool run_decode(struct run *run, struct code_point at, struct instruction *out);
