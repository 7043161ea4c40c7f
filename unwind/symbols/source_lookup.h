/* Lines and inlined calls for some addresses of one module. */
#pragma once

#include "unwind/modules/files.h"
#include "unwind/symbols/answers.h"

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

/* Both append answers, and give the first trouble that they met. The second works in a child process. */
MUST_CHECK enum status source_lookup(const struct source_request *request, struct answers *answers);
MUST_CHECK enum status source_lookup_isolated(const struct source_request *request, struct answers *answers);
