/* Varied code for lockstep.c to step through. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Raised at the start and in each signal handler, for the tracer to swallow and step on from. */
#define WORKLOAD_MARKER SIGURG

/* Whether every result was right. */
bool workload_run(void);
