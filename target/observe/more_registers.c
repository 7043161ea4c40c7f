#include "target/observe/more_registers.h"

#include <string.h>

void float_registers_take(struct observer *observer, pid_t tid, float_register_array *all)
{
    struct observed_thread *thread = observer_thread(observer, tid);
    if (!thread || !thread->is_held || !thread->cpu.arch || thread->restart.phase != RESTART_NONE)
        return;
    FOR_EACH_BIT (index, thread->cpu.features) {
        const struct register_feature *feature = &thread->cpu.arch->features[index];
        for (const struct register_info *info = feature->registers; info < feature->registers + feature->count;
             info++) {
            struct float_register taken = {tid, .dwarf = info->dwarf};
            if (info->dwarf != DWARF_NONE && info->number == REGISTER_NONE && info->bits / 8U <= sizeof taken.bytes &&
                regcache_read(&thread->registers, info, taken.bytes) && !ARRAY_ADD(all, taken))
                return;
        }
    }
}

bool float_registers_find(const float_register_array *all, uint64_t tid, const struct register_info *info, void *bytes)
{
    for (size_t i = 0; info->bits / 8U <= sizeof all->items->bytes && i < all->count; i++) {
        if ((uint64_t)all->items[i].tid == tid && all->items[i].dwarf == info->dwarf) {
            memcpy(bytes, all->items[i].bytes, info->bits / 8U);
            return true;
        }
    }
    return false;
}

void capture_complete_thread(const struct capture *capture, struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct unspool_registers *known = &thread->snapshot->registers;
    struct stopped_thread stopped = {.tid = (pid_t)thread->tid};
    if (!registers_has(known, arch->sp) || (known->known & arch->preserved) == arch->preserved)
        return;
    if (!capture->stop(capture->target, &stopped, 1))
        buffer_truncate(&capture->target->failure, 0);
    else if (stopped.is_stopped && stopped.registers.value[arch->sp] == known->value[arch->sp])
        FOR_EACH_BIT (number, stopped.registers.known & ~known->known)
            registers_set(known, (unsigned)number, stopped.registers.value[number]);
}
