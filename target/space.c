#include "target/space.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "target/ops.h"
#include "target/request.h"
#include "unwind/modules/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static int open_for_space(void *context, const struct unspool_mapping *mapping)
{
    const struct process *process = context;
    return process->accessors.open_file(process->accessors.context, mapping);
}

static void warn_for_space(void *context, const char *message)
{
    const struct process *process = context;
    target_warn(process->target, "%s", message);
}

bool process_create_space(struct process *process, const struct unspool_arch *arch,
                          const struct unspool_accessors *accessors, unsigned flags)
{
    const struct target_request *request = process->target->request;
    process_drop_space(process);
    process->cpu.arch = arch;
    process->accessors = *accessors;
    struct unspool_accessors forwarding = {.memory = accessors->memory,
                                           .open_file = accessors->open_file ? open_for_space : NULL,
                                           .warn = warn_for_space,
                                           .context = process};
    struct unspool_space_options options = {
        .flags = flags, .sysroot = request->sysroot, .debug_dirs = request->debug_dirs.items};
    enum unspool_status status = unspool_space_create(arch, &forwarding, &options, &process->space);
    if (status == UNSPOOL_OK)
        share_open_files(process->space);
    return status == UNSPOOL_OK || target_fail(process->target, "%s", unspool_status_text(status));
}

void share_open_files(struct unspool_space *space)
{
    static struct map pool;
    space_share_files(space, &pool);
}

void process_drop_space(struct process *process)
{
    if (process->space)
        unspool_space_destroy(TAKE(process->space, NULL));
}

bool process_name_generated_code(struct process *process)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", process->pid);
    return unspool_space_add_perf_map(process->space, path) == UNSPOOL_OK ||
           target_fail(process->target, "out of memory");
}

bool process_space_is_current(const struct process *process)
{
    return process->space && process->space_epoch == process->target->epoch;
}

bool process_update_space(struct process *process)
{
    const struct target_ops *ops = process->target->ops;
    if (process_space_is_current(process))
        return true;
    if ((ops->update_space && !ops->update_space(process)) || !process->space)
        return false;
    unspool_space_refresh_generated(process->space);
    process->space_epoch = process->target->epoch;
    return true;
}

size_t process_read_through_space(struct process *process, uint64_t address, void *bytes, size_t size)
{
    const struct unspool_memory *memory = &process->accessors.memory;
    size_t count = memory->read(memory->context, address, bytes, size);
    const struct unspool_module *module = count < size ? space_module_at(process->space, address + count) : NULL;
    struct span rest = module ? module_constant_bytes(module, address + count, size - count) : (struct span){0};
    rest.size = MIN(rest.size, size - count);
    if (rest.size)
        memcpy((uint8_t *)bytes + count, rest.data, rest.size);
    return count + rest.size;
}

/* A small board may refuse the full size, and less only limits emulation. */
struct unspool_walker *shared_walker(void)
{
    static struct unspool_walker *walker;
    for (size_t size = UNSPOOL_WALKER_DEFAULT_SIZE; !walker && size >= UNSPOOL_WALKER_MINIMUM_SIZE; size /= 4) {
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        walker = memory == MAP_FAILED ? NULL : unspool_walker_create(memory, size);
    }
    return walker;
}
