/* What the notes of a core say, as the kernel, gcore and qemu-user write them, for any CPU. */
#pragma once

#include "target/signals.h"
#include "target/target.h"

struct core_thread {
    uint32_t tid;
    struct signal_facts signal;
    struct unspool_registers registers;
    struct span general; /* the register block of NT_PRSTATUS */
    struct span notes;   /* from there to the end of its segment */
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

/* One of a thread's notes, by type; empty if it has none. */
struct span core_thread_note(const struct core_thread *thread, const struct unspool_arch *arch, uint32_t type);
void core_notes_free(struct core_notes *notes);

/* `arch`, or its ABI with wide registers if a thread's status holds those. Only the kernel flags that in the header. */
const struct unspool_arch *core_notes_arch(const struct unspool_arch *arch, struct span segment);
