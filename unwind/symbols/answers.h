/* What a lookup in DWARF found, as bytes, so that it can cross a pipe. */
#pragma once

#include "base/buffer.h"

/* Each answer starts with its kind, in one byte. Integers are little-endian, and an empty string is unknown. */
enum answer_kind {
    /* u32 index and level count; then for each level, innermost first, u32 line and column, function, file */
    ANSWER_PLACE,
    ANSWER_MISSING_SPLIT, /* the name of a .dwo file */
};

/* Answers gather in `bytes`. If `fd` is not -1, each batch is moved there, so that a later crash does not lose it. */
struct answers {
    struct buffer bytes;
    int fd;
};

void answers_add_number(struct answers *answers, size_t size, uint64_t value);
void answers_add_string(struct answers *answers, const char *text); /* takes NULL */

/* Ends a batch. False if any answer has been lost. */
MUST_CHECK bool answers_flush(struct answers *answers);
