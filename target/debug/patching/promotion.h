/* When a trap gives way to a patch. */
#pragma once

#include "target/debug/traced.h"

/* For a thread that is about to run, and not to step. It may die meanwhile. */
void promotion_consider(struct thread *thread);
