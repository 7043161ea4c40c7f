/* Whether two rows say the same thing, and whether the code refutes a table. */
#pragma once

#include "unwind/emulate/engine/run.h"

enum agreement {
    ROWS_AGREE,
    ROWS_INCOMPLETE, /* the emulated row lost a register, or the run cannot tell what the table's CFA comes to */
    ROWS_DISAGREE,
};

/* `reference`, which may be NULL, has its state at the rows' location, and shows when two rules come to the same. */
enum agreement rows_compare(const struct unspool_arch *arch, const struct run *reference, const struct row *table,
                            const struct row *emulated);

/* Whether running from the start and running on to a return agree with each other, on `row`, and not with the table. */
bool compare_refutes_table(struct emulator *emulator, struct location location, const struct function *function,
                           const struct row *table, struct row *row);

/* For rows that are ROWS_INCOMPLETE: whether the table is silent about a register that the run from the start finds
 * overwritten with no copy, and that the run on to a return finds changed too. */
bool compare_refutes_silence(struct emulator *emulator, struct location location, const struct function *function,
                             const struct row *table, const struct row *emulated);
