/* What the owner of a bare-metal space knows of its stacks, and the code alone cannot tell a walk. */
#pragma once

#include "arch/arch.h"

#include <unspool/space.h>

enum {
    BRIDGE_LIMIT = 16,
};

/* The way out of one frame of a handler, which is known by its pc and SP. */
struct bridge {
    uint64_t pc;
    uint64_t sp;
    struct unspool_registers interrupted; /* with none known, the walk ends here */
    const char *why_not;                  /* a sentence, if it ends though the frame is not outermost */
};

struct bridges {
    struct range root;                /* the function in which a kernel starts each task; may be empty */
    const struct range *stack_starts; /* for each task, where its first SP may have been */
    size_t stack_count;
    unsigned count;
    struct bridge items[BRIDGE_LIMIT];
};

/* The space keeps the pointer. The owner may change the bridges between walks. */
void space_use_bridges(struct unspool_space *space, const struct bridges *bridges);
const struct bridges *space_bridges(const struct unspool_space *space); /* or NULL */

static inline const struct bridge *bridges_find(const struct bridges *bridges, uint64_t pc, uint64_t sp)
{
    for (unsigned i = 0; i < bridges->count; i++)
        if (bridges->items[i].pc == pc && bridges->items[i].sp == sp)
            return &bridges->items[i];
    return NULL;
}

/* `bridges` may be NULL. */
static inline bool bridges_start_stack(const struct bridges *bridges, uint64_t sp)
{
    for (size_t i = 0; bridges && i < bridges->stack_count; i++)
        if (range_holds(bridges->stack_starts[i], sp))
            return true;
    return false;
}

static inline void bridges_remove(struct bridges *bridges, uint64_t pc, uint64_t sp)
{
    const struct bridge *found = bridges_find(bridges, pc, sp);
    if (found)
        bridges->items[found - bridges->items] = bridges->items[--bridges->count];
}

/* False if there is no room, or the frame has one already. */
static inline bool bridges_add(struct bridges *bridges, const struct bridge *bridge)
{
    if (bridges->count == BRIDGE_LIMIT || bridges_find(bridges, bridge->pc, bridge->sp))
        return false;
    bridges->items[bridges->count++] = *bridge;
    return true;
}
