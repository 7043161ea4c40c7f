/* Lines and inlined calls for some addresses of one module. The answers are bytes, so that they can cross a pipe. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "unwind/modules/files.h"

enum {
    INLINE_DEPTH_LIMIT = 256,
};

struct source_request {
    struct unspool_module *module;
    struct image *image;       /* the one with the DWARF */
    struct image *supplement;  /* may be NULL */
    const uint64_t *addresses; /* the file's own, ascending */
    size_t count;
};

/* Integers are little-endian, and an empty string is unknown. */
enum answer_kind {
    /* u32 index and level count; then for each level, innermost first, u32 line and column, function, file */
    ANSWER_PLACE,
    ANSWER_MISSING_SPLIT, /* the name of a .dwo file */
    ANSWER_END,           /* u8 status */
};

/* Answers gather in `bytes`. If `fd` is not -1, each batch is moved there, so that a later crash does not lose it. */
struct answers {
    struct buffer bytes;
    int fd;
};

/* Each appends answers and, unless it is cut short, ANSWER_END. The second works in a child process. */
void source_lookup(const struct source_request *request, struct answers *answers);
void source_lookup_isolated(const struct source_request *request, struct answers *answers);

void answers_add_number(struct answers *answers, size_t size, uint64_t value);
void answers_add_string(struct answers *answers, const char *text); /* takes NULL */
void answers_flush(struct answers *answers);
