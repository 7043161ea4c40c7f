/* Our traps in one address space. Fork copies it, vfork shares it, and exec replaces it. */
#pragma once

#include "arch/arch.h"
#include "arch/instruction.h"
#include "base/map.h"
#include "target/debug/breakpoint_script.h"
#include "target/debug/watcher.h"
#include "target/linux/host.h"
#include "target/linux/memory.h"

/* The instruction under a trap, and its copy out of line. */
struct displaced_instruction {
    bool current; /* memory has not been written since it was decoded */
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct instruction instruction;
    bool may_emulate;
    uint64_t slot; /* or 0 */
    bool jumps_back;
};

/* The record outlives its last user, because a thread may yet report that it ran into the trap. */
struct trap {
    uint64_t address;
    struct span code;
    struct span settled[2]; /* as in `struct trap_choice` */
    uint8_t saved[TRAP_SIZE_LIMIT];
    bool inserted;
    bool for_client;
    bool for_tracing;
    unsigned note;     /* the watcher's, while it is inserted */
    unsigned steppers; /* threads whose step ends here */
    unsigned passes;   /* hits that the client has not heard of, since a patch was last tried */
    struct breakpoint_script script;
    struct displaced_instruction *displaced;
};

struct scratch_page {
    uint64_t address;
    size_t used;
};

struct trap_table {
    unsigned users;
    struct tracee_memory memory;
    struct map traps; /* by address */
    size_t inserted_count;
    unsigned withdrawals; /* of traps for two instruction sets, into which a thread may already have run */
    bool outlives_us;     /* the program was attached to, so the watcher is told of its traps */
    bool is_shared_with_watcher;
    bool has_parked; /* some traps that are in use are out of memory, until a thread runs */
    ARRAY(struct scratch_page) scratch;
    bool scratch_refused;
    struct patches *patches; /* NULL until a condition has been hot */
    bool has_new_traps;      /* since the patches were last looked over */
    unsigned vforks;         /* children that may be running in it, traced or not */
};

/* NULL when out of memory. */
struct trap_table *trap_table_open(pid_t tid, bool outlives_us);

/* The table of a forked child, which keeps the client's traps and loses the others. */
struct trap_table *trap_table_fork(const struct trap_table *parent, pid_t child);

/* Takes every trap out of a forked child, and needs no memory of ours to do it. */
void trap_table_clean_child(const struct trap_table *parent, pid_t child);
void trap_table_release(struct trap_table *table);

static inline struct trap *trap_table_find(const struct trap_table *table, uint64_t address)
{
    return map_get(&table->traps, address);
}

static inline bool trap_is_used(const struct trap *trap)
{
    return trap->for_client || trap->for_tracing || trap->steppers > 0;
}

/* Makes sure that `code` is in memory at `address`. The caller then marks the trap as used. NULL with errno set. */
struct trap *trap_table_plant(struct trap_table *table, uint64_t address, struct span code);
struct trap *trap_table_plant_choice(struct trap_table *table, uint64_t address, struct trap_choice choice);

/* Code at `address` is known to be narrow, or wide. Replaces a trap for both that covers it, and says if one that
 * begins there was in memory. */
bool trap_table_settle(struct trap_table *table, uint64_t address, bool is_narrow);

/* Makes memory agree with whether the trap is used. */
void trap_update(struct trap_table *table, struct trap *trap);

/* Puts the original bytes back until the next update. Where that takes a stopped thread and there is none, the trap
 * stays inserted. */
void trap_lift(struct trap_table *table, struct trap *trap);
void trap_tell_watcher(struct trap_table *table, struct trap *trap);
bool trap_is_in_memory(const struct trap_table *table, const struct trap *trap);

/* Lifts every trap, or of very many only the one at `pc`, until `trap_table_unpark`. */
void trap_table_park(struct trap_table *table, uint64_t pc);
void trap_table_unpark(struct trap_table *table);

void trap_table_remove_breakpoints(struct trap_table *table);

/* Memory as the program has it without our traps. A read gives the count of leading bytes that it got. */
size_t trap_table_read(const struct trap_table *table, uint64_t address, void *bytes, size_t size);
MUST_CHECK bool trap_table_write(struct trap_table *table, uint64_t address, const void *bytes, size_t size);
