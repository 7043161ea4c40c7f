/* Nodes, edges and the order of work. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* A run at the top of the scratch arena, or NULL. `run_destroy` also frees all that was allocated after it. */
struct run *run_create(struct emulator *emulator, enum run_kind kind, const struct function *function);
void run_destroy(struct run *run);
void run_start_again(struct run *run);
void run_enter_function(struct run *run);
void run_correct(struct run *run, uint64_t call, bool never_returns);
const struct correction *run_correction(const struct run *run, uint64_t call);
struct node *run_node_at(const struct run *run, uint64_t address, unsigned tag);

/* Notes that the executing node covers a key. False if it is being replayed and this is where to stop. */
bool run_mark(struct run *run, uint64_t address, unsigned tag);

/* Whether the executing block goes on to `place`. If another block is there, the state flows into it. */
bool run_claim(struct run *run, struct place place);

/* Sends the current state along an edge. */
void run_flow(struct run *run, struct place target, enum edge edge);

static inline void run_flow_to(struct run *run, struct code_point target, enum edge edge)
{
    run_flow(run, (struct place){target, CONDITION_ALWAYS}, edge);
}

/* Executes queued nodes until none is left, or the run has its answer. */
void run_drain(struct run *run);

/* Explores from `target` in a round of its own, and takes the round back unless it makes sense. */
bool run_try_round(struct run *run, struct code_point target);

/* Follows one deferred edge; false if there is none. */
bool run_follow_deferred(struct run *run);

/* Whether SP counts from a base that an instruction made, as by alloca or realignment, rather than a join. */
bool run_has_varied_sp(const struct run *run);
