#include "target/debug/shadow_stack.h"

#include "arch/execute.h"
#include "base/cursor.h"
#include "target/inspect.h"

#include <string.h>

enum {
    CONTROL_PROTECTION = 10, /* SEGV_CPERR */
    SEARCH_LIMIT = 1 << 16,
};

static const struct register_info *find_pointer(struct thread *thread, uint64_t *pointer)
{
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(thread->process, number)); number++)
        if (strcmp(info->name, "pl3_ssp") == 0 || strcmp(info->name, "gcspr") == 0)
            return regcache_read(registers_of(thread), info, pointer) && *pointer ? info : NULL;
    return NULL;
}

bool thread_has_shadow_stack(struct thread *thread)
{
    uint64_t pointer;
    return find_pointer(thread, &pointer) != NULL;
}

static bool load(void *process, uint64_t address, void *bytes, size_t size)
{
    return process_read(process, address, bytes, size) == size;
}

/* What the thread would be after the return at its pc. */
static bool foresee_return(struct thread *thread, struct unspool_registers *registers, struct code_point *next)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct instruction instruction;
    if (!regcache_get_all(registers_of(thread), registers))
        return false;
    struct code_point at = arch_interrupted_at(arch, registers);
    struct span code = {bytes, process_read(thread->process, at.address, bytes, sizeof bytes)};
    return arch->decode(arch, code, at, &instruction) == STATUS_OK && instruction.flow == FLOW_RETURN &&
           execute_instruction(arch, &instruction, &(struct execute_memory){load, NULL, thread->process}, registers,
                               next) == STATUS_OK;
}

/* A function that the client called returns to a breakpoint, and has no entry. Frames that it popped still have one. */
bool shadow_stack_mend(struct thread *thread, const siginfo_t *info)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct regcache *cache = registers_of(thread);
    const struct register_info *pointer_info;
    struct unspool_registers after;
    struct code_point next;
    uint64_t pointer, entry;
    if (info->si_signo != SIGSEGV || info->si_code != CONTROL_PROTECTION || !traced(thread)->was_moved ||
        !(pointer_info = find_pointer(thread, &pointer)) || !foresee_return(thread, &after, &next))
        return false;
    for (unsigned depth = 0; depth < SEARCH_LIMIT && load(thread->process, pointer, &entry, sizeof entry); depth++) {
        if (entry == next.address)
            return depth > 0 && regcache_write(cache, pointer_info, &pointer);
        pointer += sizeof entry;
    }
    const struct trap *trap = trap_table_find(traps_of(thread->process), next.address);
    return trap && trap->for_client && regcache_set(cache, arch->sp, after.value[arch->sp]) &&
           host_set_location(cache, next);
}
