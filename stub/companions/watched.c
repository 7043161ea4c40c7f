#include "stub/companions/watched.h"

#include "stub/companions/companions.h"
#include "target/inspect.h"

#include <stdlib.h>
#include <string.h>

enum {
    WATCHED_LIMIT = 4096, /* a client removes none from a process that has ended */
};

void watched_note(struct connection *connection, const struct process *process, struct hardware_point point,
                  bool is_inserted)
{
    struct companions *companions = connection->dialect == DIALECT_GDB ? companions_of(connection) : NULL;
    if (!companions || point.kind == POINT_EXECUTE)
        return;
    watched_array *watched = &companions->watched;
    for (size_t i = 0; i < watched->count; i++) {
        struct watched_range *range = &watched->items[i];
        if (range->pid != process->pid || range->point.kind != point.kind || range->point.address != point.address ||
            range->point.length != point.length)
            continue;
        if (!is_inserted) {
            buffer_free(&range->bytes);
            *range = watched->items[--watched->count];
        }
        return;
    }
    if (is_inserted && watched->count < WATCHED_LIMIT)
        (void)!ARRAY_ADD(watched, (struct watched_range){.pid = process->pid, .point = point});
}

void watched_remember(watched_array *watched, struct target *target)
{
    for (size_t i = 0; i < watched->count; i++) {
        struct watched_range *range = &watched->items[i];
        struct process *process = target_find_process(target, range->pid);
        buffer_truncate(&range->bytes, 0);
        char *room = process ? buffer_extend(&range->bytes, (size_t)range->point.length) : NULL;
        if (room)
            buffer_truncate(&range->bytes, process_read(process, range->point.address, room, range->bytes.size));
    }
}

void watched_show(struct connection *connection, const struct process *process, uint64_t address, uint8_t *bytes,
                  size_t size)
{
    const struct companions *companions = companions_of(connection);
    for (size_t i = 0; companions && companions->held.kind != STOP_NONE && i < companions->watched.count; i++) {
        const struct watched_range *range = &companions->watched.items[i];
        uint64_t start = MAX(address, range->point.address);
        uint64_t end = MIN(address + size, range->point.address + range->bytes.size);
        if (process && range->pid == process->pid && start < end)
            memcpy(bytes + (start - address), range->bytes.data + (start - range->point.address),
                   (size_t)(end - start));
    }
}

void watched_free(watched_array *watched)
{
    for (size_t i = 0; i < watched->count; i++)
        buffer_free(&watched->items[i].bytes);
    free(watched->items);
}
