/* Buffered output, with the few formats that traces need. They avoid printf, which would cost more than unwinding. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_ALARM,
    STYLE_FUNCTION,
    STYLE_FILE,
    STYLE_ADDRESS,
    STYLE_GUESS,
    STYLE_QUIET,
};

struct printer {
    struct buffer text;
    FILE *file;
    const char *path;
    off_t old_size; /* of what the file held, which stays before our text until that is complete */
    bool colour;
    bool joins_lines; /* newlines are left out */
    int error;        /* the errno of the first failure */
};

/* Writes to `path`, or to standard output if that is NULL or "-". A file keeps its contents until all that is to
 * replace them has been written. False after a complaint. */
MUST_CHECK bool printer_open(struct printer *printer, const char *path);

/* Closing does this if anything was printed. It is for a run that may have printed nothing, so that an earlier result
 * is not taken for its own, and for one that goes on after a whole result. */
void printer_drop_old_text(struct printer *printer);

/* Writes what is buffered once there is plenty. False when nothing more should be printed: the output failed, or the
 * user pressed Ctrl-C in the shell. */
bool printer_drain(struct printer *printer);

void printer_flush(struct printer *printer);

/* False, after a complaint, if anything was lost. */
MUST_CHECK bool printer_close(struct printer *printer);

/* Switches colour. `out` need not be the printer's own buffer. */
void print_style(const struct printer *printer, struct buffer *out, enum style style);

/* Foreign text, escaped for a terminal, in a style. */
void print_styled(const struct printer *printer, struct buffer *out, enum style style, const char *text);

/* "0x" and at least `digits` digits. */
void print_hex(struct buffer *out, uint64_t value, unsigned digits);

/* Writes up to 20 digits and no terminator, and returns how many. */
size_t decimal_store(char *text, uint64_t value);
void print_decimal(struct buffer *out, uint64_t value);
void print_spaces(struct buffer *out, size_t count);
