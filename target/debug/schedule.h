/* Which threads may run. Only threads that something happened to are looked at, so idle ones cost nothing. */
#pragma once

#include "target/debug/traced.h"

bool target_pause(struct target *target);
void target_unpause(struct target *target);
void target_interrupt(struct target *target);
void target_reconcile(struct target *target);
