#include "stub/inspect/unwinder.h"

#include <stdlib.h>

static void release_unwinder(void *annex)
{
    struct unwinder *unwinder = annex;
    if (unwinder->space)
        unspool_space_destroy(unwinder->space);
    process_view_close(&unwinder->view);
    read_ahead_free(&unwinder->memory);
    free(unwinder->walker_memory);
    free(unwinder);
}

static bool create_space(struct unwinder *unwinder)
{
    if (!process_view_open(&unwinder->view, process_live_tid(unwinder->process)))
        return false;
    struct unspool_accessors accessors = process_view_accessors(&unwinder->view);
    struct unspool_memory without_traps = process_memory(unwinder->process);
    unwinder->memory = (struct read_ahead){.fetch = without_traps.read, .context = without_traps.context};
    accessors.memory = (struct unspool_memory){read_ahead_read, &unwinder->memory};
    struct unspool_space_options options = {.flags = UNSPOOL_SPACE_ALL_MAPPED};
    return unspool_space_create(unwinder->process->cpu.arch, &accessors, &options, &unwinder->space) == UNSPOOL_OK;
}

/* A small board may refuse the full size, and less only limits emulation. */
static bool create_walker(struct unwinder *unwinder)
{
    size_t size = UNSPOOL_WALKER_DEFAULT_SIZE;
    while (!(unwinder->walker_memory = malloc(size)) && size / 4 >= UNSPOOL_WALKER_MINIMUM_SIZE)
        size /= 4;
    unwinder->walker = unwinder->walker_memory ? unspool_walker_create(unwinder->walker_memory, size) : NULL;
    return unwinder->walker != NULL;
}

struct unwinder *unwinder_of(struct process *process)
{
    if (process->annex)
        return process->annex;
    struct unwinder *unwinder = calloc(1, sizeof *unwinder);
    if (!unwinder)
        return NULL;
    unwinder->process = process;
    if (!create_space(unwinder) || !create_walker(unwinder) || !unwinder_refresh(unwinder)) {
        release_unwinder(unwinder);
        return NULL;
    }
    process->annex = unwinder;
    process->release_annex = release_unwinder;
    return unwinder;
}

bool unwinder_refresh(struct unwinder *unwinder)
{
    const struct target *target = unwinder->process->target;
    if (unwinder->mapped && unwinder->mapped_epoch == target->epoch && !target->policy.non_stop)
        return false;
    read_ahead_forget(&unwinder->memory);
    unwinder->view.memory.tid = process_live_tid(unwinder->process);
    unwinder->mapped = process_view_update(&unwinder->view, unwinder->space) == STATUS_OK;
    unwinder->mapped_epoch = target->epoch;
    return unwinder->mapped;
}

bool unwinder_begin(struct unwinder *unwinder, struct thread *thread, const struct unspool_walk_options *options)
{
    struct unspool_registers registers = {0};
    if (thread->state != THREAD_STOPPED || !regcache_get_all(&thread->registers, &registers))
        return false;
    read_ahead_forget(&unwinder->memory);
    unspool_walk_begin(unwinder->walker, unwinder->space, &registers, options);
    return true;
}
