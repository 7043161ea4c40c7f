/* Steps, by the CPU or by temporary traps. A loop inside a stepping range runs at full speed, to a trap on an exit. */
#pragma once

#include "target/debug/traced.h"

/* For the client, or for a tracepoint. */
bool thread_is_stepping(const struct thread *thread);

bool step_ends_at(const struct thread *thread, uint64_t address);
void step_end(struct thread *thread);
enum departure step_one_instruction(struct thread *thread);
enum departure step_by_traps(struct thread *thread);

/* Call at every stop. True if a step with a signal has just reached the handler. */
bool step_has_entered_handler(struct thread *thread);

enum departure step_begin(struct thread *thread);
