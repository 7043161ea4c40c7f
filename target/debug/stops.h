/* Which of the queued stops the client hears of, and in what order. */
#pragma once

#include "target/debug/traced.h"

void target_drop_stale_stops(struct target *target);
bool target_has_stop(const struct target *target);
bool target_expects_stop(const struct target *target);
void target_stay(struct target *target);
struct thread *target_thread_to_interrupt(const struct target *target);
MUST_CHECK bool target_take_stop(struct target *target, struct stop *stop);
void target_repeat_stops(struct target *target);
void target_resume_bystanders(struct target *target);
