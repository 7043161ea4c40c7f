/* Frames as lines of aligned columns. Each site is formatted once, however many frames share it. */
#pragma once

#include "cli/output/printer.h"
#include "cli/tail_calls.h"

enum column {
    COLUMN_FUNCTION,
    COLUMN_LOCATION,
    COLUMN_MODULE,
    COLUMN_COUNT,
};

struct frame_table {
    struct printer *printer;
    const struct trace *trace;

    /* The rest is private. */
    struct line **lines; /* by site: one for each inline level */
    unsigned address_digits;
    size_t width; /* that lines must fit; 0 for any */
    struct layout {
        size_t number_width;
        size_t address_digits; /* 0 where there is no room for addresses */
        size_t widths[COLUMN_COUNT];
    } layout;
    unsigned layout_number; /* changes with the layout, and is never 0 once there is one */
};

/* A failure here or below is left in the printer. End only a table that began. */
MUST_CHECK bool frame_table_begin(struct frame_table *table, struct printer *printer, const struct trace *trace);
void frame_table_end(struct frame_table *table);

/* Fits the columns to these frames, whose numbers go up to `last_number`. */
void frame_table_measure(struct frame_table *table, const struct trace_frame *frames, size_t count, size_t last_number);

/* Prints one inline level of a frame that was measured. */
void frame_table_put(struct frame_table *table, const struct trace_frame *frame, size_t number, size_t depth);
void frame_table_put_tail_call(struct frame_table *table, const struct tail_call *call);
