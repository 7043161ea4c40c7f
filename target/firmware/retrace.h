/* Where was the CPU when it took a trap? Each path from the trap's entry to the handler's frame is run on paper, with
 * every register unknown, and what it did is then undone. So the handler need not return, and may save what it likes
 * where it likes. */
#pragma once

#include "target/firmware/privileged.h"
#include "target/firmware/survey.h"

struct retrace_request {
    struct unspool_space *space;
    const struct survey_frame *frames; /* from the innermost; no exception lies between them */
    size_t frame_count;
    const struct system_registers *(*system)(void *context); /* asked only once a path has reached a frame */
    void *context;
    unsigned mode;  /* of the frames */
    uint64_t reset; /* a path that comes here belongs to no handler */
};

/* The innermost frame that an entry leads to, by the paths that fit the facts best. */
struct retraced {
    size_t frame;
    struct trap_entry entry;
    unsigned mode;            /* that the frame runs in */
    bool is_entry_sure;       /* no entry of another kind fits as well */
    struct cpu_state initial; /* as the first instruction found it. The pc is the link, less its offset in ARM code */
};

MUST_CHECK bool retrace(const struct retrace_request *request, const trap_entries *entries, struct retraced *result);

/* Whether the code that runs at reset leads to a frame by jumps, and by returns from traps that it has made up. */
bool retrace_from_reset(struct unspool_space *space, struct code_point reset, const struct survey_frame *frame);
