/* A trace read back from the JSON that `unspool bt --json` wrote. */
#pragma once

#include "cli/symbolize/json_reader.h"
#include "cli/trace.h"

/* What the JSON said of a site. */
struct saved_site {
    char *module_path;
    uint64_t offset;
    ARRAY(struct unspool_level) levels; /* owns their strings */
    struct unspool_place place;
};

/* Set up `target` and `trace` as for a walk, and zero the rest. */
struct saved_trace {
    struct target *target;
    struct trace trace;
    const struct unspool_arch *arch;
    ARRAY(struct saved_site) sites; /* one for each of the trace's */
};

/* Reads one trace, and gives each site its module. A failure is left in the reader. */
void saved_trace_read(struct saved_trace *saved, struct json_reader *reader);
void saved_trace_free(struct saved_trace *saved);
