/* The insides of spaces and modules, for this folder, unwind/generated/ and unwind/self/. */
#pragma once

#include "base/buffer.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/generated/generated.h"
#include "unwind/modules/files.h"

#include <unspool/names.h>

/* How to reach a target. A space shares it with its siblings and its modules. */
struct space_access {
    size_t references;
    const struct unspool_arch *arch;
    struct unspool_accessors accessors;
    struct unspool_space_options options; /* `debug_dirs` is never NULL */
    struct map *pool;                     /* of modules whose files others may share; or NULL */
    bool reads_own_memory;                /* the target is this process, and its reader is the only one to use */
};

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    unsigned permissions;
    char *path;                    /* NULL for anonymous memory */
    struct unspool_module *module; /* a counted reference */
    uint64_t examined;             /* the space's version when it was found to belong to no module */
};

struct unspool_space {
    struct space_access *access;
    ARRAY(struct mapping) mappings; /* sorted and disjoint */
    ARRAY(struct unspool_module *) listing;
    ARRAY(struct unspool_module *) disowned; /* found stale, but perhaps in use until the map next changes */
    uint64_t version;                        /* of the mappings; never 0 */
    uint64_t listed_version;
    uint64_t generation;
    atomic_uint upsets; /* changes of generation that a walk brought about */
    char *perf_map_path;
    const struct bridges *bridges; /* NULL except on bare metal */
    struct generated *generated;   /* NULL until it is needed */
};

/* What a module's program headers came from. */
enum header_origin {
    HEADERS_NONE,
    HEADERS_FROM_MEMORY,
    HEADERS_FROM_FILE,
};

/* A path is the target's (under its root or the sysroot) or our own. */
enum side {
    SIDE_TARGET,
    SIDE_HOST,
};

struct import {
    uint64_t slot;
    const char *name;
    uint64_t definition; /* the symbol's address in this module, or 0 */
};

struct plt_stub {
    struct range range;
    size_t name; /* an offset in the module's `plt_names` */
};

struct unspool_module {
    size_t references;
    struct space_access *access;
    struct unspool_mapping first; /* the mapping through which its file is opened; it owns the path */
    char *path;
    struct range range;
    uint64_t load_bias;
    uint64_t file_offset; /* where its ELF file starts, in an archive that is mapped */
    enum header_origin origin;
    bool is_excerpt; /* a piece of a file's code, mapped on its own, as V8 maps its builtins a second time */
    struct elf_headers *headers; /* NULL with HEADERS_NONE; with room for no more segments than it has */
    uint8_t build_id[IMAGE_BUILD_ID_LIMIT];
    size_t build_id_size;
    uint64_t fingerprint; /* in the calling process, of a library that can be closed; else 0 */
    atomic_bool is_gone;  /* a walk has found that it was */
    bool is_archive;      /* so other parts of its file may be other modules */

    bool opened; /* each of these says that a step was tried, and need not be again */
    bool laid_out;
    bool searched_locally;
    bool searched_remotely;
    bool tried_embedded_image;
    bool imports_listed;
    bool plt_listed;
    bool prepared;
    bool lost_a_file;
    bool is_pooled;
    bool listed; /* a mark for making a space's listing */
    struct image *image;
    struct image *debug_image;
    char *debug_path; /* from which that file's own links start */
    enum side debug_side;
    const struct unspool_download_observer *download_observer;
    struct image *embedded_image;
    struct module_layout layout;
    struct dynamic_symbols *dynamic_symbols;
    struct function_table *functions;
    unsigned quick_lookups; /* made without that table */
    ARRAY(struct import) imports;
    ARRAY(struct plt_stub) plt_stubs;
    struct buffer plt_names;
    struct cfi_tables *cfi_tables;

    struct registries registries;
    struct code_list *code_list; /* if it stands for a list of generated code */
};

static inline bool module_is_gone(const struct unspool_module *module)
{
    return module && atomic_load_explicit(&module->is_gone, memory_order_relaxed);
}

/* space_access.c */
struct space_access *access_create(const struct unspool_arch *arch, const struct unspool_accessors *accessors,
                                   const struct unspool_space_options *options);
void access_release(struct space_access *access);
int access_open(const struct space_access *access, const struct unspool_mapping *mapping);
int access_open_path(const struct space_access *access, const char *path);
PRINTF_LIKE(2) void access_warn(const struct space_access *access, const char *format, ...);

/* space.c. A sibling starts empty, has the same target, and may be given the original's prepared modules. */
MUST_CHECK enum status space_create_sibling(const struct unspool_space *original, struct unspool_space **sibling);

void space_forget_rows(struct unspool_space *space); /* async-signal-safe */

/* mappings.c */
struct mapping *space_mapping_at(const struct unspool_space *space, uint64_t address);
void mappings_free(struct unspool_space *space);

/* Maps each loadable segment of a module that has headers. */
MUST_CHECK enum status space_add_module(struct unspool_space *space, struct unspool_module *module);

/* grouping.c: the module that a mapping is part of, or NULL. */
struct unspool_module *mapping_module(struct unspool_space *space, struct mapping *mapping);

/* module.c. A new module has one reference. */
struct unspool_module *module_create(struct space_access *access, const struct unspool_mapping *first);
void module_release(struct unspool_module *module);
void module_use_image(struct unspool_module *module, struct image *image); /* for each file that it reads */
MUST_CHECK enum status module_prepare(struct unspool_module *module);

/* sharing.c. A twin is a module of the same file, which it has open; or NULL, and then this one may become others'. */
struct unspool_module *module_twin(struct unspool_module *module);
void module_leave_pool(struct unspool_module *module);

/* identity.c. Each sets the module's headers, bias, range and build id. `module_adopt_file` takes over an image that is
 * thought to lie at `load_bias`, and keeps it only if the target's memory does not contradict that. */
MUST_CHECK enum status module_identify_in_memory(struct unspool_module *module, uint64_t header_address);
MUST_CHECK enum status module_adopt_file(struct unspool_module *module, struct image *image, uint64_t load_bias);

/* From the notes in the target's memory, once the module has its headers and bias. */
void module_read_build_id(struct unspool_module *module);

/* Opens the file that the module's mapping names, unchecked, and warns if there is none. */
struct image *module_open_unchecked(struct unspool_module *module);
void module_reject_file(struct unspool_module *module, struct image *image);

/* Whether a module that was just identified is one that was seen before, in the same place. */
bool module_is_unchanged(const struct unspool_module *earlier, const struct unspool_module *now);

/* STATUS_OK if the target's memory still has the module's own header, and STATUS_UNREADABLE if there is no telling. */
enum status module_check_presence(const struct unspool_module *module);
bool module_is_vdso(const struct unspool_module *module);

/* layout.c */
bool module_is_code(const struct unspool_module *module, uint64_t address); /* by its headers alone */

/* False if it has no headers, or only those of a file that does not match or is not loaded whole. */
bool module_has_true_headers(const struct unspool_module *module);

/* From the file, before relocation, or else from the target. Returns how many bytes it read. */
size_t module_read(const struct unspool_module *module, uint64_t address, void *buffer, size_t size);
bool module_decode(const struct unspool_module *module, struct code_point at, struct instruction *instruction);
void module_lay_out(struct unspool_module *module);
unsigned segment_permissions(const struct image_segment *segment);

/* The code pointer that a function's symbol or a loader's entry stands for, after following any descriptor. */
uint64_t module_function_pointer(const struct unspool_module *module, uint64_t address);

/* dynamic.c: the value of a tag in the dynamic section, and the same as a target address or else 0. */
struct dynamic_section {
    const struct unspool_module *module;
    uint8_t bytes[2048];
    size_t size;
};

void dynamic_section_read(const struct unspool_module *module, struct dynamic_section *section);
bool dynamic_value(const struct dynamic_section *section, uint64_t tag, uint64_t *value);
uint64_t dynamic_address(const struct dynamic_section *section, uint64_t tag);
uint64_t dynamic_count_symbols(const struct dynamic_section *section);

/* imports.c */
MUST_CHECK enum status imports_prepare(struct unspool_module *module);

/* plt.c: names such as "puts@plt". */
MUST_CHECK enum status plt_prepare(struct unspool_module *module);
bool plt_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol);

/* functions.c */
MUST_CHECK enum status functions_prepare(struct unspool_module *module);
bool module_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol);
