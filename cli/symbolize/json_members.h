/* Reading JSON objects into structures, by tables of their members. A failure is left in the reader. */
#pragma once

#include "cli/options.h"
#include "cli/symbolize/json_reader.h"

typedef void json_value_reader(struct json_reader *reader, void *into);

/* A table ends with a zeroed row. Members that it does not list are skipped. */
struct json_member {
    const char *key;
    json_value_reader *read;
    size_t offset; /* in the structure, of what `read` is given */
    bool is_array; /* `read` is called for each item */
};

void json_read_object(struct json_reader *reader, const struct json_member *members, void *into);

json_value_reader json_read_number;  /* struct optional_number */
json_value_reader json_read_address; /* the same, but a string is in hex */
json_value_reader json_read_flag;    /* bool */
json_value_reader json_read_string;  /* char *, for the caller to free; NULL for null */
