#include "target/debug/thread_agent.h"

#include "base/cursor.h"
#include "target/inspect.h"

static bool read_register(void *context, unsigned number, uint64_t *value)
{
    struct thread *thread = context;
    const struct register_info *info = process_register(thread->process, number);
    uint8_t bytes[REGISTER_SIZE_LIMIT];
    if (!info || !regcache_read(registers_of(thread), info, bytes))
        return false;
    bool big_endian = thread->process->cpu.arch->big_endian;
    size_t size = MIN(info->bits / 8U, sizeof *value);
    *value = bytes_load(bytes + (big_endian ? info->bits / 8U - size : 0), size, big_endian);
    return true;
}

struct agent_target thread_agent(struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    return (struct agent_target){.memory = process_memory(thread->process),
                                 .read_register = read_register,
                                 .context = thread,
                                 .address_size = arch->address_size,
                                 .big_endian = arch->big_endian};
}
