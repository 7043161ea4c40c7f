/* Turns states into rows. */
#pragma once

#include "unwind/emulate/engine/run.h"

/* The row for `run->state` in a run from an entry. */
MUST_CHECK enum status run_invert(const struct run *run, struct row *row);

/* The row for the start of a forward run that now leaves for `return_address` with the stack at `cfa`. */
MUST_CHECK enum status run_conclude(const struct run *run, struct value cfa, struct value return_address,
                                    bool is_exception, struct row *row);
