#include "target/waits/identity.h"

#include "base/cleanup.h"
#include "target/linux/proc.h"
#include "unwind/modules/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <unspool/names.h>

bool wait_ids_are_ours(struct wait_reader *reader)
{
    struct proc_status status;
    if (reader->ids != IDS_UNCHECKED)
        return reader->ids == IDS_ALIKE;
    bool differ =
        reader->live_tid && proc_read_status(reader->live_tid, &status) && status.inner_id != reader->live_tid;
    reader->ids = differ ? IDS_DIFFER : IDS_ALIKE;
    pid_array tids = {0};
    size_t count = differ && proc_list_threads(reader->live_tid, &tids) ? tids.count : 0;
    for (size_t i = 0; i < count; i++)
        if (proc_read_status(tids.items[i], &status))
            (void)!map_put(&reader->outer_ids, (uint64_t)status.inner_id, (void *)(intptr_t)tids.items[i]);
    free(tids.items);
    return !differ;
}

uint64_t wait_thread_id(struct wait_reader *reader, uint64_t id)
{
    struct proc_status status;
    if (id == 0 || id > INT32_MAX)
        return 0;
    if (!wait_ids_are_ours(reader))
        return (uintptr_t)map_get(&reader->outer_ids, id);
    const struct thread *thread = target_find_thread(reader->process->target, id);
    bool is_there =
        thread ? thread->process == reader->process
               : reader->live_tid && proc_read_status((pid_t)id, &status) && status.process == reader->process->pid;
    return is_there ? id : 0;
}

/* A module's variables may lie past its last mapping of the file, but not past another module. */
static bool find_variable(struct unspool_space *space, uint64_t address, struct unspool_symbol *symbol)
{
    struct unspool_module *module;
    for (size_t i = 0; (module = unspool_space_module(space, i)); i++)
        if (module_any_symbol_at(module, address, symbol))
            return true;
    return false;
}

void wait_name_object(struct wait_reader *reader, struct thread_wait *wait, uint64_t address)
{
    wait->address = address;
    if (TAKE(reader->named_address, address) != address &&
        !find_variable(reader->process->space, address, &reader->named))
        reader->named.name = NULL;
    if (!reader->named.name)
        return;
    AUTO_FREE char *demangled = unspool_demangle(reader->named.name);
    snprintf(wait->name, sizeof wait->name, address == reader->named.start ? "%s" : "%s+0x%" PRIx64,
             demangled ? demangled : reader->named.name, address - reader->named.start);
}
