/* Reads JSON documents into structures, by tables of their members. The first error sticks. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Set `file`, and zero the rest. Free `error` when done. */
struct json_reader {
    FILE *file;
    struct buffer error; /* where and why; empty while all is well */
    size_t newlines;     /* read so far */
    size_t documents;    /* begun so far */
    size_t size;         /* of the current document, so far */
    struct json_t *value;
};

/* Reads `reader->value`. */
typedef void json_value_reader(struct json_reader *reader, void *into);

/* A table ends with a zeroed row, and is read in its own order. A member that is absent or null is passed over. */
struct json_member {
    const char *key;
    json_value_reader *read;
    size_t offset; /* in the structure, of what `read` is given */
    bool is_array; /* `read` is called for each item */
};

/* The one error that is not the fault of the text. */
extern const char json_no_memory[];

void json_fail(struct json_reader *reader, const char *error);

static inline bool json_has_failed(const struct json_reader *reader)
{
    return reader->error.size || reader->error.failed;
}

/* Whether only white space is left. */
bool json_at_end(struct json_reader *reader);

/* Reads the file's next document, which must be an object. */
void json_read_document(struct json_reader *reader, const struct json_member *members, void *into);
void json_read_object(struct json_reader *reader, const struct json_member *members, void *into);

/* The value as a string, which lives as long as the document is being read. NULL on an error. */
const char *json_text(struct json_reader *reader);

json_value_reader json_read_number;  /* struct optional_number */
json_value_reader json_read_address; /* the same, but a string is in hex */
json_value_reader json_read_signed;  /* int32_t */
json_value_reader json_read_flag;    /* bool */
json_value_reader json_read_string;  /* char *, for the caller to free */
