#include "target/debug/space.h"

#include "base/cleanup.h"
#include "target/inspect.h"
#include "target/linux/process_view.h"
#include "target/space.h"

#include <stdlib.h>

struct traced_space {
    struct process *process;
    struct process_view view;
    struct read_ahead memory;
    uint64_t memory_epoch;
};

static size_t read_cached(void *context, uint64_t address, void *bytes, size_t size)
{
    struct traced_space *space = context;
    uint64_t epoch = space->process->target->epoch;
    if (TAKE(space->memory_epoch, epoch) != epoch)
        read_ahead_forget(&space->memory);
    return read_ahead_read(&space->memory, address, bytes, size);
}

void traced_process_forget_space(struct process *process)
{
    struct traced_space *space = TAKE(traced_process(process)->space, NULL);
    if (!space)
        return;
    process_drop_space(process);
    process_view_close(&space->view);
    read_ahead_free(&space->memory);
    free(space);
}

static bool create_space(struct process *process)
{
    traced_process_forget_space(process);
    struct traced_space *space = traced_process(process)->space = calloc(1, sizeof *space);
    if (!space || !process_view_open(&space->view, process_live_tid(process)))
        return false;
    struct unspool_memory without_traps = process_memory(process);
    space->process = process;
    space->memory = (struct read_ahead){.fetch = without_traps.read, .context = without_traps.context};
    struct unspool_accessors accessors = process_view_accessors(&space->view);
    accessors.memory = (struct unspool_memory){read_cached, space};
    return process_create_space(process, process->cpu.arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED);
}

bool traced_process_update_space(struct process *process)
{
    if (!process->space && !create_space(process))
        return false;
    struct process_view *view = &traced_process(process)->space->view;
    view->memory.tid = process_live_tid(process);
    return process_view_update(view, process->space) == STATUS_OK;
}

const struct proc_maps *traced_process_mappings(struct process *process)
{
    return process_update_space(process) ? &traced_process(process)->space->view.maps : NULL;
}
