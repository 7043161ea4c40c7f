/* What a reader of DWARF found, as bytes, so that it can come from another process. Integers are little-endian, and an
 * empty string is unknown. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/status.h"

#include <unspool/target.h>

struct answers {
    struct buffer bytes;
    struct unspool_memory memory; /* the target's, as the reader may read it */
    int fd;                       /* to the parent, or -1 */
};

void answers_add_number(struct answers *answers, size_t size, uint64_t value);
void answers_add_string(struct answers *answers, const char *text); /* takes NULL */
const char *answers_take_string(struct cursor *cursor);             /* gives NULL */

/* Ends a batch, so that a later crash does not lose it. */
void answers_flush(struct answers *answers);

/* Pieces of work on DWARF, of which each may fail by itself. */
struct dwarf_jobs {
    size_t count;
    void *context;
    struct unspool_memory memory; /* `read` may be NULL */
    uint64_t total_size;          /* of the DWARF that they may read */
    void (*begin_child)(void *context);
    /* What a job may cost: bytes of DWARF, and a count of questions. */
    uint64_t (*weigh)(void *context, size_t job, size_t *questions);
    enum status (*run)(void *context, size_t job, struct answers *answers);
    /* Always in the calling process, and in order. It takes over the bytes. */
    void (*take)(void *context, size_t job, struct buffer *bytes, enum status status, bool ended_child);
};

/* Isolated, they share a child process with limits on time and memory, and a new one goes on after any that ends it. */
void dwarf_jobs_run(const struct dwarf_jobs *jobs, bool is_isolated);
