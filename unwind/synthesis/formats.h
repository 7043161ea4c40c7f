/* The files that a synthesis is written as. */
#pragma once

#include "unwind/synthesis/synthesis.h"

/* A small ELF file with .debug_frame and .symtab, to load beside the module's own. */
MUST_CHECK enum status write_debug_file(const struct synthesis *synthesis, struct buffer *out);

/* These two are for a debugger to load as one more library, and have no build id. gdb looks for a row in every library,
 * so a companion claims no code but an empty .text at `text_address`. lldb looks only in the one that holds the pc, so
 * a stand-in takes the place of the module's code, with all of its rows and symbols at their loaded addresses. */
MUST_CHECK enum status write_companion(const struct synthesis *synthesis, uint64_t text_address, struct buffer *out);
MUST_CHECK enum status write_stand_in(const struct synthesis *synthesis, struct buffer *out);

/* A library that holds the range of the first given row, as one function. */
MUST_CHECK enum status write_lone_function(const struct synthesis *synthesis, const char *name, struct buffer *out);

/* A copy of the module's file with the tables and symbols added, to an empty regular file. STATUS_UNSUPPORTED if its
 * own .eh_frame cannot be moved, and STATUS_OVER_BUDGET if there is no address left within reach of its code. */
MUST_CHECK enum status write_augmented_copy(const struct synthesis *synthesis, int fd);

/* A Breakpad symbol file, which also repeats the module's own tables. */
MUST_CHECK enum status write_breakpad(const struct synthesis *synthesis, const char *name, struct buffer *out);
