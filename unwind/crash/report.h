/* What the crash handler writes. All of it is safe in a signal handler, for one thread at a time. */
#pragma once

#include "base/buffer.h"
#include "unwind/cause/cause.h"
#include "unwind/self/late_module.h"

#include <limits.h>
#include <unspool/self.h>

enum {
    REPORT_BUFFER_SIZE = 64 << 10, /* more than any one frame takes, however it is escaped */
};

/* A line of /proc/self/maps. It knows what the prepared space does not: data, and libraries that were opened since. */
struct own_mapping {
    struct unspool_mapping mapping;
    uint64_t file_start; /* where the file's first page is mapped */
    char path[PATH_MAX];
};

struct report {
    struct unspool_self *self;
    const void *context; /* the handler's */
    struct death death;
    struct cause cause; /* its kind is NULL if there is none */
    char note[64];
    uint32_t tid;
    char thread_name[17];
    bool has_fault_address;
    int fd;
    struct buffer out; /* it never has to grow */
    struct own_mapping found;
    struct own_mapping faulted; /* what the death's address lies in */
    struct late_module *late;
    char late_path[PATH_MAX];
    char symbol[PATH_MAX];
    char name[PATH_MAX];
};

bool own_mapping_find(uint64_t address, struct own_mapping *found);

/* The library at an address, if it was opened since the handler was installed; else NULL. `context` is the report. */
struct unspool_module *report_late_module_at(void *context, uint64_t address);

/* Each writes to the report's descriptor. */
void report_write_text(struct report *report);
void report_write_json(struct report *report);
void report_write_line(struct report *report, const char *before, const char *text);
