/* Rows from the code itself; docs/unwinding.md describes the method. A function that makes a row gives STATUS_ABSENT
 * when it has no answer, and STATUS_OVER_BUDGET when it gave up. */
#pragma once

#include "unwind/emulate/engine/emulator.h"

enum reach {
    REACH_UNCHECKED,
    REACH_NO,
    REACH_PERHAPS, /* by way of a jump that could not be followed */
    REACH_YES,
};

void emulator_begin(struct emulator *emulator, struct code_reader *code, struct site_cache *cache,
                    struct arena *scratch);

/* Renews the budget. Each question below does so itself; a caller of the engine's own functions has to. */
void emulator_begin_question(struct emulator *emulator);
bool function_by_symbol(struct emulator *emulator, struct code_point at, struct function *function);

/* Runs from the start that a symbol or descriptor gives, or from the program's entry point. */
MUST_CHECK enum status emulate_from_start(struct emulator *emulator, struct location location, struct row *row);

/* Runs on from the location to a return. */
MUST_CHECK enum status emulate_forward(struct emulator *emulator, struct location location,
                                       enum forward_standard standard, struct row *row);

/* Gives a row only if it proves a table's row wrong. `function` is what the table's entry covers. */
MUST_CHECK enum status emulate_against_table(struct emulator *emulator, struct location location, struct range function,
                                             const struct row *table, struct row *row);

enum outlook emulate_outlook(struct emulator *emulator, struct location location);

/* Looks for the function's start, and runs from there. */
MUST_CHECK enum status emulate_from_found_start(struct emulator *emulator, struct location location, struct row *row);

/* Runs from the target of the call that is known to have led to the location. */
MUST_CHECK enum status emulate_from_call(struct emulator *emulator, struct code_point target, unsigned link,
                                         struct location location, struct row *row);

/* Whether a call to `target` can be running at the location, tail calls and stubs allowed. */
enum reach emulate_reach(struct emulator *emulator, struct code_point target, unsigned link, struct location location);

/* Whether the function has overwritten its link register with no copy, as only one that never returns may. */
bool emulate_has_lost_return_address(struct emulator *emulator, struct location location);

/* Whether the location comes after a system call that makes a thread, with no call between. */
bool emulate_follows_clone(struct emulator *emulator, struct location location);

/* Whether, moreover, the child goes on to call the function that it was given, rather than return as fork's does. */
bool emulate_starts_thread(struct emulator *emulator, struct location location);

/* Whether some module's entry point leads to the location by jumps alone. */
bool emulate_is_under_entry_point(struct emulator *emulator, struct location location);

/* For audits: the run from a function's start; and one from the start, known or found, with its state at the location.
 * Either may be NULL, and lives until the next question. */
struct run *emulate_function(struct emulator *emulator, const struct function *function);
struct run *emulate_state_at(struct emulator *emulator, struct location location);
