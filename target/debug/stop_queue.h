/* The queue of stops that the client has yet to hear of. */
#pragma once

#include "target/debug/traced.h"

struct thread *target_thread_of_stop(const struct target *target, const struct stop *stop);
void target_queue_stop(struct target *target, struct stop stop);
void thread_queue_stop(struct thread *thread, enum stop_kind kind, int value, uint64_t address);
struct stop target_dequeue_stop(struct target *target, size_t index);
void thread_drop_stops(struct thread *thread);
