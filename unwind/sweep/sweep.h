/* Finds the functions of a module, stripped or not, and the row at each of their instructions, with one run for each
 * function. docs/synthesis.md describes the method. Unlike the walk, it allocates. */
#pragma once

#include "unwind/emulate/engine/visit.h"
#include "unwind/sweep/chart.h"

struct sweep_options {
    const struct range *wanted; /* sorted and disjoint; rows are found only here */
    size_t wanted_count;
    const struct function *seeds; /* starts that are known by other means, which may lie elsewhere */
    size_t seed_count;
    const struct unspool_memory *memory; /* NULL for the space's */
    bool wants_only_starts;

    /* What is said about functions, as `emulator.function_at`; NULL for the module's symbols. */
    bool (*function_at)(void *context, struct emulator *emulator, struct code_point at, struct function *function);
    /* If set, it is shown each instruction as it gets its row, with the state there; or again with no row, where no
     * one state speaks for it, and then perhaps with no run. The last showing counts. */
    void (*observe)(void *context, struct run *run, const struct sighting *sighting);
    void *context;
};

/* STATUS_OVER_BUDGET if the wanted code spans 4 GiB. Free the chart whatever the result. */
MUST_CHECK enum status sweep_module(struct unspool_space *space, struct unspool_module *module,
                                    const struct sweep_options *options, struct chart *chart);
