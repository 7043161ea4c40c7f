/* What the notes of a core say, as the kernel, gcore and qemu-user write them, for any CPU. */
#pragma once

#include "target/signals.h"
#include "target/target.h"

struct core_thread {
    uint32_t tid;
    struct signal_facts signal;
    struct unspool_registers registers;
};

/* Starts zeroed. */
struct core_notes {
    ARRAY(struct core_thread) threads;   /* the one that faulted first */
    ARRAY(struct unspool_mapping) files; /* with no permissions; the paths point into the notes */
    struct span auxv;
    uint32_t pid;
    char name[17];
    char command[81];
};

/* Adds one PT_NOTE segment. A failure keeps whatever came before it; STATUS_OVER_BUDGET is for too many threads. */
MUST_CHECK enum status core_notes_read(struct core_notes *notes, const struct unspool_arch *arch, struct span segment);
void core_notes_free(struct core_notes *notes);
