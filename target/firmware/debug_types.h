/* How a kernel's structures were laid out in this build, from the DWARF of its ELF file. */
#pragma once

#include "base/buffer.h"
#include "unwind/elf/image.h"

struct field {
    uint32_t offset;
    uint32_t size; /* 0 if there is no such field */
};

/* A structure that a variable is, or holds. */
struct instance {
    uint64_t address; /* in the file */
    unsigned type;    /* an index into the names that were asked for */
    char name[48];    /* such as "journal.lock" or "workers[2]" */
};

typedef ARRAY(struct instance) instance_list;

struct debug_types;

/* NULL for a file with no DWARF, which the other functions take too. The image must outlive it. */
struct debug_types *debug_types_open(struct image *image);
void debug_types_close(struct debug_types *types);

/* `type` is a structure's tag or typedef, and `path` a member such as "base.prio", or "" for the whole. False if the
 * type is not described. A member that it lacks gives a field of size 0. */
bool debug_types_field(struct debug_types *types, const char *type, const char *path, struct field *field);

/* Adds every instance of the structures with these tags, in the order of their addresses. `tags` ends with NULL. */
void debug_types_instances(struct debug_types *types, const char *const *tags, instance_list *instances);

/* Whether a symbol is the C variable or function `name`, to which a compiler may have added a suffix after a dot. */
bool symbol_is_named(const char *symbol, const char *name);
