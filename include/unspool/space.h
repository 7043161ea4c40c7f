/* An address space: a target's memory, and which files lie where in it. */
#ifndef UNSPOOL_SPACE_H
#define UNSPOOL_SPACE_H

#include <unspool/target.h>

struct unspool_space;
struct unspool_module;

enum unspool_permission {
    UNSPOOL_READ = 1,
    UNSPOOL_WRITE = 2,
    UNSPOOL_EXECUTE = 4,
    UNSPOOL_AS_IN_FILE = 8, /* not known, as in a core that left the mapping out: the file's own segments decide */
};

struct unspool_mapping {
    uint64_t start;
    uint64_t end;         /* one past the last byte */
    uint64_t offset;      /* in the file */
    unsigned permissions; /* enum unspool_permission */
    const char *path;     /* as the target names it; "[vdso]"; or NULL for anonymous memory */
};

struct unspool_accessors {
    struct unspool_memory memory; /* it has its own context; `read` may be NULL */
    /* Opens the file behind a mapping and returns a descriptor that the space will close, or -1 with errno. The
     * mapping's range is empty for a file that is wanted by its path alone. If this is NULL, the path is opened under
     * the sysroot. */
    int (*open_file)(void *context, const struct unspool_mapping *mapping);
    /* Takes one line about something that degrades a trace, such as a file with the wrong build id. May be NULL. */
    void (*warn)(void *context, const char *message);
    void *context; /* for `open_file` and `warn` */
    void *reserved[4];
};

enum unspool_space_flag {
    UNSPOOL_SPACE_ALL_MAPPED = 1 << 0, /* there is no code outside the mappings that were added */
    UNSPOOL_SPACE_BARE_METAL = 1 << 1, /* firmware: no signal frames, and a stray read can change a peripheral */
};

struct unspool_space_options {
    unsigned flags;                /* enum unspool_space_flag */
    const char *sysroot;           /* may be NULL */
    const char *const *debug_dirs; /* NULL-terminated, searched before /usr/lib/debug; may be NULL */
    void *reserved[4];
};

/* Copies the accessors and the options. Either may be NULL; with no reader, only the modules' files are known. */
UNSPOOL_API enum unspool_status unspool_space_create(const struct unspool_arch *arch,
                                                     const struct unspool_accessors *accessors,
                                                     const struct unspool_space_options *options,
                                                     struct unspool_space **space);
UNSPOOL_API void unspool_space_destroy(struct unspool_space *space); /* takes NULL */
UNSPOOL_API const struct unspool_arch *unspool_space_arch(const struct unspool_space *space);

/* Adds a line of the target's memory map, replacing whatever it overlaps. The mappings of one ELF file become one
 * module, whose file is opened on first need. The path is copied. */
UNSPOOL_API enum unspool_status unspool_space_add_mapping(struct unspool_space *space,
                                                          const struct unspool_mapping *mapping);

/* Adds each segment of an ELF file at its own address plus `load_bias`, for a target that has no memory map. The path
 * is opened as a mapping's is, or failing that as it stands. */
UNSPOOL_API enum unspool_status unspool_space_add_file(struct unspool_space *space, const char *path,
                                                       uint64_t load_bias);

/* The same for an ELF header that lies at `address` in the target's memory, such as the vDSO's. It needs no file. */
UNSPOOL_API enum unspool_status unspool_space_add_loaded(struct unspool_space *space, const char *path,
                                                         uint64_t address);

/* Names generated code from a perf map, such as "/tmp/perf-PID.map", which is opened as a mapping's file is. It is read
 * only when an address outside every file is looked up, and it need not exist. */
UNSPOOL_API enum unspool_status unspool_space_add_perf_map(struct unspool_space *space, const char *path);

/* Says that the target may have generated or discarded code: its registrations and perf map are read again on next
 * need. The names and modules that they gave before are freed, so no walk may be under way. */
UNSPOOL_API void unspool_space_refresh_generated(struct unspool_space *space);

/* Forgets the mappings in a range, and the modules that this leaves with none. */
UNSPOOL_API enum unspool_status unspool_space_remove(struct unspool_space *space, uint64_t start, uint64_t end);

/* Opens and indexes every module now. Until the space is next changed, a walk then neither allocates nor takes a
 * lock, so threads and signal handlers can share it. */
UNSPOOL_API enum unspool_status unspool_space_prepare(struct unspool_space *space);

/* Its pointers live as long as the module. */
struct unspool_module_info {
    const char *path;
    uint64_t start;
    uint64_t end;
    uint64_t load_bias; /* an address in the target, less the same one in the file */
    const uint8_t *build_id;
    size_t build_id_size; /* 0 if it has none */
    uint64_t reserved[2];
};

/* NULL outside every module, and past the last index. A module lives until it is removed from its space. */
UNSPOOL_API struct unspool_module *unspool_space_module_at(struct unspool_space *space, uint64_t address);
UNSPOOL_API struct unspool_module *unspool_space_module(struct unspool_space *space, size_t index);
UNSPOOL_API void unspool_module_describe(struct unspool_module *module, struct unspool_module_info *info);

#endif
