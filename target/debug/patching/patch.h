/* The patches of one address space, and the writing of them into code that may be running. */
#pragma once

#include "target/debug/patching/faults.h"
#include "target/debug/patching/pad.h"
#include "target/debug/patching/patching.h"

enum {
    PATCH_LIMIT = 256,
};

/* What became of one set of conditions at one address. It outlives the breakpoint, which gdb removes at every stop. */
struct patch {
    uint64_t address;
    uint8_t code[COVER_LEAD_LIMIT + COVER_LIMIT]; /* around it; this and the next are what it was made from */
    struct buffer conditions;
    const char *obstacle; /* why the trap stays, or NULL. Without a mapping, it stays for good */
    bool is_in;
    uint64_t withdrawn_at; /* by `withdrawals` */
    struct cover cover;
    struct range mapping;
    unsigned jump_note, trap_note, bypass_note; /* the watcher's */
    struct pad pad;
};

struct patches {
    const struct target *target;
    ARRAY(struct patch *) list;
    uint64_t withdrawals;
    struct fault_actions faults;
};

static inline bool patch_has_pad(const struct patch *patch)
{
    return patch->mapping.end != 0;
}

/* Whether no thread can be running in that memory. */
bool patches_are_still(const struct trap_table *table);

/* Replaces the trap, which is in memory, by the jump. */
bool patch_install(struct trap_table *table, struct patch *patch);

/* A library may have been unloaded, and another put in its place. */
bool patch_is_in_memory(const struct trap_table *table, const struct patch *patch);

/* The program may have mapped something of its own there. */
bool patch_pad_is_in_memory(const struct trap_table *table, const struct patch *patch);

/* Unmaps and frees a patch that is out, while the memory is still. */
bool patch_drop(struct thread *thread, size_t index);
