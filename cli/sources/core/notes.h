/* What the notes of a core say, as the kernel, gcore and qemu-user write them, for any CPU. */
#pragma once

#include "cli/sources/signals.h"

enum {
    CORE_THREAD_LIMIT = 1 << 20,
};

struct core_thread {
    uint32_t tid;
    struct signal_facts signal;
    struct unspool_registers registers;
};

/* From the auxiliary vector; 0 where it has no such entry. */
struct core_startup {
    uint64_t program_headers;
    uint64_t program_header_count;
    uint64_t entry;
    uint64_t interpreter_base;
    uint64_t vdso;
    uint64_t executable_name; /* the address of a string */
};

/* Starts zeroed. */
struct core_notes {
    ARRAY(struct core_thread) threads;   /* the one that faulted first */
    ARRAY(struct unspool_mapping) files; /* with no permissions; the paths point into the notes */
    struct core_startup startup;
    uint32_t pid;
    char name[17];
    char command[81];
};

/* Adds one PT_NOTE segment. STATUS_CORRUPT keeps whatever came before the damage. */
MUST_CHECK enum status core_notes_read(struct core_notes *notes, const struct unspool_arch *arch, struct span segment);
void core_notes_free(struct core_notes *notes);
