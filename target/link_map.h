/* A running program's own account of what it has loaded: its program headers and the dynamic linker's lists. */
#pragma once

#include "base/status.h"
#include "target/target.h"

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

MUST_CHECK enum status loaded_program_headers(struct process *process, struct loaded_headers *headers);
MUST_CHECK enum status loaded_library_headers(struct process *process, const struct link_entry *library,
                                              struct loaded_headers *headers);

/* The last segment of a PT_ type, or STATUS_ABSENT. */
MUST_CHECK enum status loaded_segment(struct process *process, const struct loaded_headers *headers, uint32_t type,
                                      struct loaded_segment *segment);

/* The word in which the dynamic linker puts the address of its `struct r_debug`. STATUS_ABSENT in a static program. */
MUST_CHECK enum status link_map_slot(struct process *process, uint64_t *slot);

/* The same, where the program's dynamic segment is known from its file. */
MUST_CHECK enum status link_map_slot_in(struct process *process, struct loaded_segment dynamic, uint64_t load_bias,
                                        uint64_t *slot);

MUST_CHECK enum status link_map_read_entry(struct process *process, uint64_t address, struct link_entry *entry);

/* A place in the dynamic linker's lists, of which there is one for each `dlmopen` namespace. */
struct link_cursor {
    struct process *process;
    uint64_t rendezvous; /* names the namespace */
    uint64_t address;    /* of the entry that was last given */
    uint64_t next;
    uint64_t next_rendezvous;
    uint64_t program;    /* the address of the program's own entry; 0 until the linker has run */
    enum status trouble; /* why a list was cut short */
    size_t steps;
    unsigned namespaces;
};

MUST_CHECK enum status link_map_begin(struct link_cursor *cursor, struct process *process, uint64_t slot);

/* The next library that has a name, which replaces the contents of `path`. */
MUST_CHECK bool link_map_next(struct link_cursor *cursor, struct link_entry *entry, struct buffer *path);
