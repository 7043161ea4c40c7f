/* The call test: what comes before a return address, and whether that can lead to a frame. These are facts about code,
 * so each is worked out once. */
#pragma once

#include "unwind/walk/walker.h"

enum arrival call_arrival(struct unspool_walker *walker, struct site *site);

/* Whether the direct call that returns to `caller` can be running at `callee`. This catches a stale return address, and
 * a frame pointer that skips a frameless function. */
bool call_reaches(struct unspool_walker *walker, struct site *caller, const struct site *callee);

/* The cheaper test for a frame that a table describes: it is enough that the call leads to the start of the entry. */
bool call_enters(struct unspool_walker *walker, struct site *caller, const struct site *callee);

/* Whether `call_reaches`, or with `by_table` `call_enters`, is already known to hold. */
bool call_is_remembered(const struct unspool_walker *walker, const struct site *caller, const struct site *callee,
                        bool by_table);
