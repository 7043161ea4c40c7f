/* Range lists and location lists, which say something different of each stretch of code. Addresses are the file's own.
 */
#pragma once

#include "unwind/symbols/attributes.h"

typedef ARRAY(struct range) range_array;

/* Replaces `ranges` with the code of an entry, less what the linker discarded. False if it says nothing of its code. */
bool die_code_ranges(struct die die, range_array *ranges);

enum coverage {
    COVERAGE_UNSTATED,
    COVERAGE_ELSEWHERE,
    COVERAGE_HERE,
};

enum coverage die_coverage(struct die die, uint64_t address);

/* Where a call to a function arrives. */
bool die_entry_address(struct die function, uint64_t *address);

/* The expression that an attribute such as DW_AT_location has at `address`; empty if it has none. At a function's
 * entry, one that holds only before the first instruction counts too. */
struct span die_expression_at(struct die die, unsigned name, uint64_t address, bool is_entry);
