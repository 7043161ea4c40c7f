/* A compilation unit: which code its entries cover, and what its functions are called. */
#pragma once

#include "base/buffer.h"
#include "unwind/symbols/debug_info.h"

/* For a split unit, the bases are those of its skeleton. */
struct unit {
    struct debug_info *main_file; /* has the address table, and the ranges of DWARF 4 */
    struct unit_header header;
    uint64_t base_address;
    uint64_t address_table_start;
    uint64_t range_table_start; /* DWARF 5: its table of offsets. Before: what is added to a split unit's offsets */
};

typedef ARRAY(struct range) range_array;

struct unit unit_describe(struct die root, const struct unit_header *header);

/* What the entries of the split unit behind a skeleton need. */
struct unit unit_describe_split(const struct unit *skeleton, struct die skeleton_root);

/* Replaces `ranges` with the code of an entry, less what the linker discarded. False if it says nothing of its code. */
bool unit_code_ranges(const struct unit *unit, struct die die, range_array *ranges);

/* Appends the readable name of a function or inlined call. `has_scopes` asks for the namespaces and classes around one
 * that has no linkage name. */
void function_name_of(struct die die, bool has_scopes, struct buffer *out);
