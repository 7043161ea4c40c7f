/* One unit's line program, DWARF 2 to 5. It is run rather than stored: libdwarf's reader keeps every row, which costs
 * more than all else in a lookup, and misreports the default file and the ends of sequences. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "unwind/elf/file_copy.h"

/* A table, and the sections that it may draw on. */
struct line_sections {
    struct span table;
    struct file_copy strings;
    struct file_copy line_strings;
    struct file_copy supplement_strings;
    bool big_endian;
};

struct line_file {
    const char *name;
    uint64_t directory;
};

struct line_table {
    unsigned version;
    unsigned offset_size;
    unsigned instruction_length;
    int line_base;
    unsigned line_range;
    unsigned opcode_base;
    struct span operand_counts;
    struct cursor program;
    ARRAY(struct line_file) directories; /* in both, an item's index is its number in every version */
    ARRAY(struct line_file) files;
};

struct line_row {
    uint64_t file;
    uint32_t line;
    uint32_t column;
};

/* A run of rows for code that lies together. A linker leaves those of the code that it discards at address 0. */
struct line_sequence {
    uint64_t start;
    uint32_t first_line;
};

typedef void line_handler(void *context, size_t index, struct line_row row, struct line_sequence sequence);

/* Free the table whatever the result. */
MUST_CHECK enum status line_table_open(struct line_table *table, const struct line_sections *sections);
void line_table_free(struct line_table *table);

/* Calls `found` with each row that covers one of the ascending `addresses`. */
MUST_CHECK enum status line_table_run(const struct line_table *table, const uint64_t *addresses, size_t count,
                                      line_handler *found, void *context);

/* Appends the path of a file, with `directory` (which may be NULL) before one that is relative. */
void line_table_path(const struct line_table *table, uint64_t file, const char *directory, struct buffer *out);

/* The index of the first of the ascending `addresses` that is at least `address`. */
size_t addresses_lower_bound(const uint64_t *addresses, size_t count, uint64_t address);
