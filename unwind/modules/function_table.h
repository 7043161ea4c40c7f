/* A module's function symbols, gathered from every table that it has, with the best name for each address. */
#pragma once

#include "base/buffer.h"

#include <unspool/space.h>

struct function {
    uint64_t start;
    const char *name;
    uint32_t size;        /* without `sized`, how far its section goes on */
    uint8_t pointer_bits; /* what its code pointer has beyond `start` */
    uint8_t binding;
    bool sized;
    bool label; /* good for a name, but not known to be where a call arrives */
};

struct named_function {
    uint64_t hash;
    const struct function *function;
};

struct function_table {
    ARRAY(struct function) functions; /* one for each address */
    ARRAY(struct function) aliases;
    ARRAY(struct named_function) by_name;
    bool indexed_by_name;
    bool complete; /* it has local functions too, so that a symbol with no size reaches to the next */
    bool tried_debug_image;
};

/* A table of the symbols that touch a range of the file's own addresses, not yet indexed by name. NULL when out of
 * memory. */
struct function_table *function_table_build(struct unspool_module *module, struct range values);
void function_table_free(struct function_table *table); /* takes NULL */
