/* What the walk, the table readers and the emulator may ask of an address space. Once a space is prepared, none of
 * this allocates or takes a lock. Addresses are the target's, with the load bias applied. */
#pragma once

#include "arch/arch.h"

#include <unspool/space.h>

enum code_presence {
    CODE_ABSENT,
    CODE_PRESENT,
    CODE_POSSIBLE, /* the space does not know what is mapped there */
};

struct module_segment {
    struct range range;
    unsigned permissions; /* enum unspool_permission */
    size_t file_size;     /* how much of it a file has that can be trusted */
    const struct file_copy *copy;
};

/* An empty range or a zero address means that the module has no such thing. */
struct module_layout {
    uint64_t load_bias;
    struct module_segment *segments; /* the loadable ones */
    unsigned segment_count;
    struct range text; /* from the first executable section to the last, or else the executable segments */
    struct range relro;
    uint64_t entry;      /* a code pointer; 0 in a library that cannot be run */
    uint64_t got;        /* DT_PLTGOT, or else the start of .got */
    uint64_t init, fini; /* code pointers */
    struct range eh_frame_header;
    struct range eh_frame;
    struct range sframe;
    struct range exidx;
    struct range parisc_unwind;
    struct span jump_table;
    uint32_t code_mode; /* the bits of a mode that hold for all of its code */
    bool is_go;         /* Go's linker made it */
    bool relocatable;   /* ET_DYN: words in the file lack the load bias */
};

/* A function as a symbol table bounds it. */
struct module_function {
    const char *name;
    uint64_t pointer; /* a code pointer to its start, with any mode bit, after following any descriptor */
    uint64_t size;    /* 0 if the symbol has none */
};

const struct unspool_memory *space_memory(const struct unspool_space *space);
unsigned space_flags(const struct unspool_space *space);

/* Differs between any two spaces, and changes whenever code may have been removed or replaced. Cached rows live for
 * one generation. */
uint64_t space_generation(const struct unspool_space *space);

/* On CODE_PRESENT, `mapping` (which may be NULL) gets the executable range that holds `address`. */
enum code_presence space_code_at(struct unspool_space *space, uint64_t address, struct range *mapping);

/* The module that holds `address`, loaded; or NULL. */
struct unspool_module *space_module_at(struct unspool_space *space, uint64_t address);

const struct module_layout *module_layout(const struct unspool_module *module);

const struct module_segment *module_segment_at(const struct unspool_module *module, uint64_t address); /* or NULL */

/* The memory of the module's space. */
const struct unspool_memory *module_memory(const struct unspool_module *module);

/* The file's bytes from `address` on: at least `size`, or all up to the end of the segment. Empty if that is writable
 * and not executable, or the file is gone: read the target's memory then. They live as long as the module. */
struct span module_constant_bytes(const struct unspool_module *module, uint64_t address, uint64_t size);

/* The same for any segment. The target may have relocated or changed these. */
struct span module_file_bytes(const struct unspool_module *module, uint64_t address, uint64_t size);

/* The last function symbol that starts at or before `address`, whether or not it reaches that far, and the start of
 * the next one (UINT64_MAX if none). False if there is none before; `next_start` is still set. */
bool module_function_before(struct unspool_module *module, uint64_t address, struct module_function *function,
                            uint64_t *next_start);

/* A function by its exact name, such as the parent of a `.cold` part. `nth` picks among static functions that share
 * the name. */
bool module_function_named(struct unspool_module *module, const char *name, size_t name_length, unsigned nth,
                           struct module_function *function);

/* The name of the function whose address the dynamic linker puts in the GOT or PLT slot at `slot`, or NULL. */
const char *module_import_name(struct unspool_module *module, uint64_t slot);

/* Whether only the dynamic linker writes the word, as is so of a GOT even where it is left writable. */
bool module_is_got_slot(const struct unspool_module *module, uint64_t slot);

/* A code pointer to the module's own definition of that function, or 0 if it has none. */
uint64_t module_import_definition(struct unspool_module *module, uint64_t slot);

/* As `module_constant_bytes`, for a pass over much of a file: all of the bytes or none, and nothing is kept. */
MUST_CHECK bool module_stream_bytes(const struct unspool_module *module, uint64_t address, void *buffer, size_t size);
