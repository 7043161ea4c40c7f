/* gdb reads each watched value again at a library event, and would miss a change that the held stop is to report. So
 * during that event it is shown the bytes as they were when it last resumed. */
#pragma once

#include "stub/connection.h"

struct watched_range {
    pid_t pid;
    struct hardware_point point;
    struct buffer bytes;
};

typedef ARRAY(struct watched_range) watched_array;

/* Follows the client's insertions and removals. */
void watched_note(struct connection *connection, const struct process *process, struct hardware_point point,
                  bool is_inserted);
void watched_remember(watched_array *watched, struct target *target);

/* Puts the old bytes over those that have just been read, if a stop is held. */
void watched_show(struct connection *connection, const struct process *process, uint64_t address, uint8_t *bytes,
                  size_t size);
void watched_free(watched_array *watched);
