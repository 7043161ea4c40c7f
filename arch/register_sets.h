/* A thread's register sets as Linux writes them into a core, for the CPUs whose register table has them otherwise. */
#pragma once

#include "arch/arch.h"

enum {
    REGSET_SIZE_LIMIT = 16 << 10,
    NOTE_MACHINE_LAYOUT = 0x205, /* NT_X86_XSAVE_LAYOUT, since Linux 6.12; it holds for every thread */
};

struct register_sets {
    struct span (*find)(const void *context, uint32_t note); /* empty if there is none */
    const void *context;
};

static inline struct span register_set(const struct register_sets *sets, uint32_t note)
{
    return sets->find(sets->context, note);
}

/* Any member may be NULL. */
struct register_set_quirks {
    /* The variant of `arch` that such a thread runs on, which the caller frees if it is another; or NULL when out of
     * memory. `features` comes with those whose sets are there. `lldb_aliases` is as in a target's CPU. */
    const struct unspool_arch *(*describe)(const struct unspool_arch *arch, const struct register_sets *sets,
                                           uint32_t *features, const char **lldb_aliases);

    /* One set as the table has it, which may be made in `room`. */
    struct span (*arrange)(const struct unspool_arch *arch, const struct register_sets *sets, uint32_t note,
                           uint8_t room[REGSET_SIZE_LIMIT]);

    /* Where no register has the role "tp". 0 if it is not known. */
    uint64_t (*thread_pointer)(const struct register_sets *sets);
};

/* Copies a register's `info->bits / 8` bytes out of its set, or into it. False if the set is too short. */
MUST_CHECK bool register_from_set(const struct unspool_arch *arch, const struct register_info *info, struct span set,
                                  void *bytes);
MUST_CHECK bool register_into_set(const struct unspool_arch *arch, const struct register_info *info, uint8_t *set,
                                  size_t set_size, const void *bytes);
