#include "target/debug/trap_table.h"

#include "base/cleanup.h"
#include "target/debug/patching/patching.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARKED_TRAP_LIMIT = 64, /* each costs four system calls at every stop */
    NARROW_SIZE = 2,
};

struct trap_table *trap_table_open(pid_t tid, bool outlives_us)
{
    struct trap_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    /* A process that has been killed, or that we may trace but not read, just has no readable memory. */
    (void)!tracee_memory_open(&table->memory, tid);
    table->users = 1;
    table->outlives_us = outlives_us;
    return table;
}

void trap_table_release(struct trap_table *table)
{
    if (!table)
        return;
    /* The thread that it names may be the one that has left for another address space. */
    table->memory.tid = -1;
    if (--table->users > 0)
        return;
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&table->traps, &position));) {
        breakpoint_script_free(&trap->script);
        watcher_forget(&trap->note);
        free(trap->displaced);
        free(trap);
    }
    map_free(&table->traps);
    free(table->scratch.items);
    if (HAS_PATCHES)
        patches_free(table);
    tracee_memory_close(&table->memory);
    free(table);
}

static struct trap *find_or_add(struct trap_table *table, uint64_t address)
{
    struct trap *trap = trap_table_find(table, address);
    if (trap)
        return trap;
    trap = calloc(1, sizeof *trap);
    if (!trap || !map_put(&table->traps, address, trap)) {
        free(trap);
        return NULL;
    }
    trap->address = address;
    return trap;
}

bool trap_is_in_memory(const struct trap_table *table, const struct trap *trap)
{
    uint8_t bytes[TRAP_SIZE_LIMIT];
    return trap->code.size > 0 &&
           tracee_memory_read(&table->memory, trap->address, bytes, trap->code.size) == trap->code.size &&
           memcmp(bytes, trap->code.data, trap->code.size) == 0;
}

void trap_tell_watcher(struct trap_table *table, struct trap *trap)
{
    if (!table->outlives_us)
        return;
    if (!TAKE(table->is_shared_with_watcher, true))
        watcher_share_memory(&table->memory);
    unsigned outdated = TAKE(trap->note, watcher_note_trap(&table->memory, trap->address, trap->code, trap->saved));
    watcher_forget(&outdated);
}

static bool insert(struct trap_table *table, struct trap *trap)
{
    if (tracee_memory_read(&table->memory, trap->address, trap->saved, trap->code.size) != trap->code.size) {
        errno = EFAULT;
        return false;
    }
    trap_tell_watcher(table, trap);
    if (!tracee_memory_write(&table->memory, trap->address, trap->code.data, trap->code.size)) {
        watcher_forget(&trap->note);
        return false;
    }
    trap->inserted = table->has_new_traps = true;
    table->inserted_count++;
    if (trap->displaced)
        trap->displaced->current = false;
    return true;
}

static bool withdraw_patches(struct trap_table *table, uint64_t address, size_t size)
{
    return !HAS_PATCHES || patches_withdraw(table, address, size);
}

/* Where the trap is no longer in memory, the code has been unloaded or rewritten, and the saved bytes are obsolete. */
void trap_lift(struct trap_table *table, struct trap *trap)
{
    if (!trap->inserted || !withdraw_patches(table, trap->address, 1) ||
        (trap_is_in_memory(table, trap) &&
         !tracee_memory_write(&table->memory, trap->address, trap->saved, trap->code.size)))
        return;
    watcher_forget(&trap->note);
    trap->inserted = false;
    table->inserted_count--;
    table->withdrawals += trap->settled[0].size > 0;
}

/* One write makes the change, for threads that are running. */
static bool settle(struct trap_table *table, struct trap *trap, struct span code)
{
    if (!trap || trap->settled[0].size == 0)
        return false;
    uint8_t bytes[TRAP_SIZE_LIMIT];
    memcpy(bytes, trap->saved, sizeof bytes);
    memcpy(bytes, code.data, code.size);
    bool was_there = trap->inserted && trap_is_in_memory(table, trap);
    if (was_there && !tracee_memory_write(&table->memory, trap->address, bytes, sizeof bytes))
        return true;
    trap->code = code;
    trap->settled[0].size = 0;
    table->withdrawals += was_there;
    if (was_there)
        trap_tell_watcher(table, trap);
    return was_there;
}

bool trap_table_settle(struct trap_table *table, uint64_t address, bool is_narrow)
{
    struct trap *before = trap_table_find(table, address - NARROW_SIZE), *trap = trap_table_find(table, address);
    if (before)
        settle(table, before, before->settled[1]);
    return trap && settle(table, trap, trap->settled[is_narrow]);
}

struct trap *trap_table_plant_choice(struct trap_table *table, uint64_t address, struct trap_choice choice)
{
    const struct trap *next = trap_table_find(table, address + NARROW_SIZE);
    if (choice.settled[0].size > 0 && next && (next->inserted || trap_is_used(next)))
        choice = (struct trap_choice){.code = choice.settled[1]};
    if (choice.code.size == 0 || choice.code.size > TRAP_SIZE_LIMIT) {
        errno = EINVAL;
        return NULL;
    }
    if (choice.settled[0].size == 0) {
        settle(table, trap_table_find(table, address), choice.code);
        trap_table_settle(table, address, true);
    }
    struct trap *trap = withdraw_patches(table, address, choice.code.size) ? find_or_add(table, address) : NULL;
    if (!trap || (trap->inserted && trap_is_in_memory(table, trap)))
        return trap;
    trap_lift(table, trap);
    trap->code = choice.code;
    memcpy(trap->settled, choice.settled, sizeof trap->settled);
    return insert(table, trap) ? trap : NULL;
}

struct trap *trap_table_plant(struct trap_table *table, uint64_t address, struct span code)
{
    return trap_table_plant_choice(table, address, (struct trap_choice){.code = code});
}

void trap_update(struct trap_table *table, struct trap *trap)
{
    if (!trap_is_used(trap))
        trap_lift(table, trap);
    else if (!trap->inserted)
        insert(table, trap);
}

void trap_table_park(struct trap_table *table, uint64_t pc)
{
    if (table->inserted_count == 0)
        return;
    bool lifts_all = table->inserted_count <= PARKED_TRAP_LIMIT;
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&table->traps, &position));)
        if (lifts_all || trap->address == pc)
            trap_lift(table, trap);
    table->has_parked = true;
}

void trap_table_unpark(struct trap_table *table)
{
    if (!TAKE(table->has_parked, false))
        return;
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&table->traps, &position));)
        trap_update(table, trap);
}

void trap_table_remove_breakpoints(struct trap_table *table)
{
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&table->traps, &position));) {
        trap->for_client = false;
        breakpoint_script_free(&trap->script);
        trap_update(table, trap);
    }
}

static void copy_bytecode(bytecode_list *to, const bytecode_list *from)
{
    for (size_t i = 0; i < from->count; i++) {
        struct buffer *copy = ARRAY_PUSH(to);
        if (copy)
            buffer_add(copy, from->items[i].data, from->items[i].size);
    }
}

/* The parent's traps may have changed since the fork, so the child's memory decides which it has. */
static void inherit(struct trap_table *table, const struct trap *original)
{
    if (!trap_is_in_memory(table, original))
        return;
    struct trap *trap = original->for_client ? find_or_add(table, original->address) : NULL;
    if (!trap) {
        (void)!tracee_memory_write(&table->memory, original->address, original->saved, original->code.size);
        return;
    }
    trap->code = original->code;
    memcpy(trap->settled, original->settled, sizeof trap->settled);
    memcpy(trap->saved, original->saved, sizeof trap->saved);
    trap->inserted = trap->for_client = true;
    table->inserted_count++;
    trap_tell_watcher(table, trap);
    copy_bytecode(&trap->script.conditions, &original->script.conditions);
    copy_bytecode(&trap->script.commands, &original->script.commands);
}

struct trap_table *trap_table_fork(const struct trap_table *parent, pid_t child)
{
    struct trap_table *table = trap_table_open(child, parent->outlives_us);
    if (!table)
        return NULL;
    if (HAS_PATCHES) {
        patches_clean_child(parent, &table->memory);
        patches_inherit(table, parent);
    }
    size_t position = 0;
    for (const struct trap *trap; (trap = map_next(&parent->traps, &position));)
        inherit(table, trap);
    for (size_t i = 0; i < parent->scratch.count; i++)
        (void)!ARRAY_ADD(&table->scratch, parent->scratch.items[i]);
    return table;
}

void trap_table_clean_child(const struct trap_table *parent, pid_t child)
{
    struct trap_table table = {0};
    size_t position = 0;
    if (!tracee_memory_open(&table.memory, child))
        return;
    if (HAS_PATCHES)
        patches_clean_child(parent, &table.memory);
    for (const struct trap *trap; (trap = map_next(&parent->traps, &position));)
        if (trap_is_in_memory(&table, trap))
            (void)!tracee_memory_write(&table.memory, trap->address, trap->saved, trap->code.size);
    tracee_memory_close(&table.memory);
}

/* The part of a transfer that one trap covers. */
struct overlap {
    struct trap *trap;
    size_t in_trap, in_transfer, size;
};

static bool overlaps(struct trap *trap, uint64_t address, size_t size, struct overlap *overlap)
{
    if (!trap || !trap->inserted)
        return false;
    uint64_t start = MAX(trap->address, address);
    if (start - trap->address >= trap->code.size || start - address >= size)
        return false;
    *overlap = (struct overlap){trap, (size_t)(start - trap->address), (size_t)(start - address), 0};
    overlap->size = MIN(trap->code.size - overlap->in_trap, size - overlap->in_transfer);
    return true;
}

/* Probes each address of a short transfer, and goes through the table for a long one. `position` starts at 0. */
static bool next_overlap(const struct trap_table *table, uint64_t address, size_t size, size_t *position,
                         struct overlap *overlap)
{
    if (table->inserted_count == 0)
        return false;
    if (size < table->traps.capacity / 4) {
        while (*position < size + TRAP_SIZE_LIMIT)
            if (overlaps(trap_table_find(table, address - TRAP_SIZE_LIMIT + (*position)++), address, size, overlap))
                return true;
        return false;
    }
    for (struct trap *trap; (trap = map_next(&table->traps, position));)
        if (overlaps(trap, address, size, overlap))
            return true;
    return false;
}

size_t trap_table_read(const struct trap_table *table, uint64_t address, void *bytes, size_t size)
{
    size = tracee_memory_read(&table->memory, address, bytes, size);
    if (HAS_PATCHES)
        patches_hide(table, address, bytes, size);
    size_t position = 0;
    for (struct overlap part; next_overlap(table, address, size, &position, &part);) {
        uint8_t *covered = (uint8_t *)bytes + part.in_transfer;
        if (memcmp(covered, part.trap->code.data + part.in_trap, part.size) == 0)
            memcpy(covered, part.trap->saved + part.in_trap, part.size);
    }
    return size;
}

/* The traps stay in memory throughout, for threads that are running. */
bool trap_table_write(struct trap_table *table, uint64_t address, const void *bytes, size_t size)
{
    AUTO_BUFFER struct buffer patched = {0};
    buffer_add(&patched, bytes, size);
    if (patched.failed || !withdraw_patches(table, address, size))
        return false;
    size_t position = 0;
    for (struct overlap part; next_overlap(table, address, size, &position, &part);) {
        memcpy(part.trap->saved + part.in_trap, (const uint8_t *)bytes + part.in_transfer, part.size);
        trap_tell_watcher(table, part.trap);
        memcpy(patched.data + part.in_transfer, part.trap->code.data + part.in_trap, part.size);
    }
    position = 0;
    for (struct overlap part;
         next_overlap(table, address - INSTRUCTION_MAX_LENGTH, size + INSTRUCTION_MAX_LENGTH, &position, &part);)
        if (part.trap->displaced)
            part.trap->displaced->current = false;
    return size == 0 || tracee_memory_write(&table->memory, address, patched.data, size);
}
