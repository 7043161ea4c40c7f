/* Finds a function by a place in its source. With -flto, gcc's split units lose their references to the entries that
 * name functions, but those entries are still in the module. */
#pragma once

#include "unwind/symbols/die.h"
#include "unwind/symbols/line_table.h"

/* Opens the line table of a root's unit. STATUS_ABSENT if it has none. Free the table whatever the result. */
MUST_CHECK enum status unit_open_lines(struct die root, struct line_table *table);

/* Appends the name of the function whose definition holds that line, unless there is any doubt which does. */
void function_name_at_line(struct debug_info *file, const char *path, uint64_t line, struct buffer *out);
