/* A running program's own account of what it has loaded: its program headers and the dynamic linker's lists. */
#pragma once

#include "base/status.h"
#include "target/debug/target.h"

enum {
    LIBRARY_LIMIT = 1 << 16,
    LIBRARY_NAMESPACE_LIMIT = 256,
};

/* Where a loaded ELF file's program headers are. */
struct loaded_headers {
    uint64_t address;
    uint64_t count;
    uint64_t load_bias;
};

struct loaded_segment {
    uint64_t address; /* with the load bias */
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
};

/* The public head of a `struct link_map`. */
struct link_entry {
    uint64_t load_bias;
    uint64_t name;
    uint64_t dynamic;
    uint64_t next;
    uint64_t previous;
};

/* Reads `count` words of the process's size and order. */
MUST_CHECK enum status process_read_words(struct process *process, uint64_t address, uint64_t *words, size_t count);

/* Appends a string of at most PATH_MAX bytes. */
MUST_CHECK enum status process_read_path(struct process *process, uint64_t address, struct buffer *path);

MUST_CHECK enum status loaded_program_headers(struct process *process, struct loaded_headers *headers);
MUST_CHECK enum status loaded_library_headers(struct process *process, const struct link_entry *library,
                                              struct loaded_headers *headers);

/* The first segment of a PT_ type, or STATUS_ABSENT. */
MUST_CHECK enum status loaded_segment(struct process *process, const struct loaded_headers *headers, uint32_t type,
                                      struct loaded_segment *segment);

/* The word in which the dynamic linker puts the address of its `struct r_debug`. STATUS_ABSENT in a static program. */
MUST_CHECK enum status libraries_rendezvous_slot(struct process *process, uint64_t *slot);

/* One of the dynamic linker's lists. */
struct link_namespace {
    uint64_t first; /* the address of a link_entry, or 0 */
    uint64_t next;  /* the next namespace's rendezvous, or 0 */
};

MUST_CHECK enum status libraries_read_namespace(struct process *process, uint64_t rendezvous,
                                                struct link_namespace *list);
MUST_CHECK enum status libraries_read_entry(struct process *process, uint64_t address, struct link_entry *entry);
