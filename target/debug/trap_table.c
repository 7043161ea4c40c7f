#include "target/debug/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct address_space *space_open(pid_t tid)
{
    struct address_space *space = calloc(1, sizeof *space);
    if (!space)
        return NULL;
    /* A process that has been killed, or that we may trace but not read, just has no readable memory. */
    (void)!tracee_memory_open(&space->memory, tid);
    space->users = 1;
    return space;
}

void space_release(struct address_space *space)
{
    if (!space || --space->users > 0)
        return;
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&space->traps, &position));) {
        breakpoint_script_free(&trap->script);
        free(trap->detour);
        free(trap);
    }
    map_free(&space->traps);
    free(space->scratch.items);
    tracee_memory_close(&space->memory);
    free(space);
}

static struct trap *find_or_add(struct address_space *space, uint64_t address)
{
    struct trap *trap = space_trap(space, address);
    if (trap)
        return trap;
    trap = calloc(1, sizeof *trap);
    if (!trap || !map_put(&space->traps, address, trap)) {
        free(trap);
        return NULL;
    }
    trap->address = address;
    return trap;
}

bool trap_is_in_memory(const struct address_space *space, const struct trap *trap)
{
    uint8_t bytes[TRAP_SIZE_LIMIT];
    return trap->code.size > 0 &&
           tracee_memory_read(&space->memory, trap->address, bytes, trap->code.size) == trap->code.size &&
           memcmp(bytes, trap->code.data, trap->code.size) == 0;
}

static bool insert(struct address_space *space, struct trap *trap)
{
    if (tracee_memory_read(&space->memory, trap->address, trap->saved, trap->code.size) != trap->code.size) {
        errno = EFAULT;
        return false;
    }
    if (!tracee_memory_write(&space->memory, trap->address, trap->code.data, trap->code.size))
        return false;
    trap->inserted = true;
    space->inserted_count++;
    if (trap->detour)
        trap->detour->current = false;
    return true;
}

/* Where the trap is no longer in memory, the code has been unloaded or rewritten, and the saved bytes are obsolete. */
void trap_lift(struct address_space *space, struct trap *trap)
{
    if (!trap->inserted)
        return;
    if (trap_is_in_memory(space, trap))
        (void)!tracee_memory_write(&space->memory, trap->address, trap->saved, trap->code.size);
    trap->inserted = false;
    space->inserted_count--;
}

struct trap *space_plant(struct address_space *space, uint64_t address, struct span code)
{
    if (code.size == 0 || code.size > TRAP_SIZE_LIMIT) {
        errno = EINVAL;
        return NULL;
    }
    struct trap *trap = find_or_add(space, address);
    if (!trap || (trap->inserted && trap_is_in_memory(space, trap)))
        return trap;
    trap_lift(space, trap);
    trap->code = code;
    return insert(space, trap) ? trap : NULL;
}

void trap_update(struct address_space *space, struct trap *trap)
{
    if (!trap->for_client && trap->steppers == 0)
        trap_lift(space, trap);
    else if (!trap->inserted)
        insert(space, trap);
}

void space_remove_breakpoints(struct address_space *space)
{
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&space->traps, &position));) {
        trap->for_client = false;
        breakpoint_script_free(&trap->script);
        trap_update(space, trap);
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
static void inherit(struct address_space *space, const struct trap *original)
{
    if (!trap_is_in_memory(space, original))
        return;
    struct trap *trap = original->for_client ? find_or_add(space, original->address) : NULL;
    if (!trap) {
        (void)!tracee_memory_write(&space->memory, original->address, original->saved, original->code.size);
        return;
    }
    trap->code = original->code;
    memcpy(trap->saved, original->saved, sizeof trap->saved);
    trap->inserted = trap->for_client = true;
    space->inserted_count++;
    copy_bytecode(&trap->script.conditions, &original->script.conditions);
    copy_bytecode(&trap->script.commands, &original->script.commands);
}

struct address_space *space_fork(const struct address_space *parent, pid_t child)
{
    struct address_space *space = space_open(child);
    if (!space)
        return NULL;
    size_t position = 0;
    for (const struct trap *trap; (trap = map_next(&parent->traps, &position));)
        inherit(space, trap);
    for (size_t i = 0; i < parent->scratch.count; i++)
        (void)!ARRAY_ADD(&space->scratch, parent->scratch.items[i]);
    return space;
}

void space_clean_child(const struct address_space *parent, pid_t child)
{
    struct address_space space = {0};
    size_t position = 0;
    if (!tracee_memory_open(&space.memory, child))
        return;
    for (const struct trap *trap; (trap = map_next(&parent->traps, &position));)
        if (trap_is_in_memory(&space, trap))
            (void)!tracee_memory_write(&space.memory, trap->address, trap->saved, trap->code.size);
    tracee_memory_close(&space.memory);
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
static bool next_overlap(const struct address_space *space, uint64_t address, size_t size, size_t *position,
                         struct overlap *overlap)
{
    if (space->inserted_count == 0)
        return false;
    if (size < space->traps.capacity / 4) {
        while (*position < size + TRAP_SIZE_LIMIT)
            if (overlaps(space_trap(space, address - TRAP_SIZE_LIMIT + (*position)++), address, size, overlap))
                return true;
        return false;
    }
    for (struct trap *trap; (trap = map_next(&space->traps, position));)
        if (overlaps(trap, address, size, overlap))
            return true;
    return false;
}

size_t traced_process_read(struct process *process, uint64_t address, void *bytes, size_t size)
{
    struct address_space *space = traps_of(process);
    space->memory.tid = process_live_tid(process);
    size = tracee_memory_read(&space->memory, address, bytes, size);
    size_t position = 0;
    for (struct overlap part; next_overlap(space, address, size, &position, &part);) {
        uint8_t *covered = (uint8_t *)bytes + part.in_transfer;
        if (memcmp(covered, part.trap->code.data + part.in_trap, part.size) == 0)
            memcpy(covered, part.trap->saved + part.in_trap, part.size);
    }
    return size;
}

/* The traps stay in memory throughout, for threads that are running. */
bool traced_process_write(struct process *process, uint64_t address, const void *bytes, size_t size)
{
    struct address_space *space = traps_of(process);
    AUTO_BUFFER struct buffer patched = {0};
    buffer_add(&patched, bytes, size);
    if (patched.failed)
        return false;
    process->target->epoch++;
    size_t position = 0;
    for (struct overlap part; next_overlap(space, address, size, &position, &part);) {
        memcpy(part.trap->saved + part.in_trap, (const uint8_t *)bytes + part.in_transfer, part.size);
        memcpy(patched.data + part.in_transfer, part.trap->code.data + part.in_trap, part.size);
    }
    position = 0;
    for (struct overlap part;
         next_overlap(space, address - INSTRUCTION_MAX_LENGTH, size + INSTRUCTION_MAX_LENGTH, &position, &part);)
        if (part.trap->detour)
            part.trap->detour->current = false;
    return size == 0 || tracee_memory_write(&space->memory, address, patched.data, size);
}
