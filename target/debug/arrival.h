/* Reading a stop. Nothing is changed until all of it has been read, so a stop that cannot be is simply read later. */
#pragma once

#include "target/debug/traced.h"

/* Fills in what goes with `arrival->event`, and fetches the general registers. False with errno set. */
MUST_CHECK bool arrival_read(struct thread *thread, struct arrival *arrival);
