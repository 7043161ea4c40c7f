/* Reads JSON as a stream, so that a trace of any size needs no tree. The first error sticks: every later call does
 * nothing, and every loop ends. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

/* Set `file`, and zero the rest. Free `text` when done. */
struct json_reader {
    FILE *file;
    const char *error; /* a constant phrase; NULL while all is well */
    size_t newlines;   /* read so far */
    unsigned depth;
    bool expects_comma;
    struct buffer text; /* the latest key, string or number */
    bool is_string;     /* of the latest scalar */
};

/* The one error that is not the fault of the text. */
extern const char json_no_memory[];

void json_fail(struct json_reader *reader, const char *error);

/* Whether only white space is left. */
bool json_at_end(struct json_reader *reader);

/* Enters an object ('{') or an array ('['). False for null, and on an error. */
bool json_enter(struct json_reader *reader, char bracket);

/* Moves to the next member's value and gives its key, or leaves the object and gives NULL. */
const char *json_next_member(struct json_reader *reader);

/* Moves to the next item, or leaves the array and gives false. */
bool json_next_item(struct json_reader *reader);

/* A string, or the spelling of a number, true or false; NULL for null. It lives until the next call. */
const char *json_scalar(struct json_reader *reader);
void json_skip(struct json_reader *reader);
