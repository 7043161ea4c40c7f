/* Memory as lines of text that carry their own addresses: Intel HEX and Motorola S-records. */
#pragma once

#include "target/dump/regions.h"
#include "target/dump/serial_log.h"

/* What one line says. */
struct record {
    uint64_t base; /* set by earlier lines, and kept from one to the next */
    uint64_t address;
    struct span data;
    bool sets_base;
    bool is_last;
};

struct record_format {
    const char *name;
    char mark;            /* starts each line */
    unsigned type_digits; /* between the mark and the bytes */
    uint8_t checksum;     /* the sum of a line's bytes */
    bool needs_last;      /* a whole file ends with a record that says so */
    /* `bytes` lacks the checksum. False for a line whose length or type is wrong. */
    bool (*parse)(const char *line, struct span bytes, struct record *record);
};

extern const struct record_format intel_hex_format, s_record_format;

/* NULL for a file that is in neither. */
const struct record_format *records_format(struct span file);

/* Adds what the sound lines hold, and settles it. Those that are not sound are named in `problem`, and so is the reason
 * for false. */
MUST_CHECK bool records_read(const struct record_format *format, struct span file, struct regions *regions,
                             struct buffer *problem);
