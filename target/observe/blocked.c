#include "target/observe/blocked.h"

#include "arch/abi.h"
#include "base/cursor.h"
#include "target/linux/memory.h"

/* The arguments matter because a caller's register may be among them: vfork keeps its return address in one, and i386
 * its frame pointer. */
bool blocked_thread_take(pid_t tid, const struct unspool_arch *arch, struct blocked_thread *thread)
{
    const struct linux_abi *abi = arch->linux_abi;
    const struct proc_call *call = &thread->call;
    *thread = (struct blocked_thread){0};
    if (!proc_read_call(tid, &thread->call))
        return false;
    for (size_t i = 0; call->in_call && i < abi->argument_count; i++)
        registers_set(&thread->registers, abi->arguments[i], arch_wrap(arch, call->arguments[i]));
    uint64_t pc = arch_wrap(arch, call->pc);
    uint8_t before[2];
    bool is_thumb = abi->thumb_call &&
                    tracee_memory_load(&(struct tracee_memory){tid, -1}, pc - sizeof before, before, sizeof before) &&
                    bytes_load(before, sizeof before, false) == abi->thumb_call;
    registers_set(&thread->registers, arch->sp, arch_wrap(arch, call->sp));
    registers_set(&thread->registers, arch->pc, pc | is_thumb);
    return true;
}

bool blocked_walk_lacks_registers(const struct unspool_arch *arch, uint64_t known, size_t depth)
{
    bool lacks = depth <= 1;
    for (size_t i = 0; i < arch->frame_layout_count; i++)
        lacks |= !(known & BIT(arch->frame_layouts[i].frame_pointer));
    /* Where the layouts name no register but SP, a frame of varying size may be kept by any. */
    return lacks || !arch->frame_layout_count || arch->frame_layouts->back_chain;
}
