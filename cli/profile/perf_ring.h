/* The buffers through which perf_event_open delivers its records, one for each CPU. */
#pragma once

#include "base/buffer.h"

#include <linux/perf_event.h>
#include <sys/types.h>

struct perf_ring {
    int cpu;
    int fd;
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
};

/* Starts zeroed. */
struct perf_rings {
    ARRAY(struct perf_ring) rings;
    uint64_t straightened[(UINT16_MAX + 1) / sizeof(uint64_t)]; /* a record that wraps around its ring's end */
};

/* Opens an event. Every one must be stamped by the monotonic clock, and its records' identity be pid, tid and time. */
int perf_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu);

/* As large as the limit on locked memory allows. False with errno; close them either way. */
MUST_CHECK bool perf_rings_open(struct perf_rings *rings);
void perf_rings_close(struct perf_rings *rings);

/* Returns when some ring is filling up, after `timeout_ms`, or after a signal handler. */
void perf_rings_wait(struct perf_rings *rings, int timeout_ms);

/* Passes on the records of all rings that are stamped before `until_ns`, oldest first. */
void perf_rings_drain(struct perf_rings *rings, uint64_t until_ns,
                      void (*take)(void *context, const struct perf_event_header *record), void *context);
