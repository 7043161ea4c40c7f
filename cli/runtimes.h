/* What JIT compilers must be told before they name their code. */
#pragma once

#include "cli/trace.h"

/* If a named trace has frames in generated code with no names, adds a warning that says how to get them. */
void runtimes_advise(const struct trace *trace);
