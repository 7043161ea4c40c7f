#include "target/debug/write.h"

#include "base/cursor.h"
#include "target/debug/inject.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/inspect.h"
#include "target/linux/siginfo.h"
#include "target/ops.h"

#include <errno.h>
#include <string.h>

static bool write_memory(struct process *process, uint64_t address, const void *bytes, size_t size)
{
    process->target->epoch++;
    pages_note_write(process);
    return trap_table_write(traps_through(process), address, bytes, size);
}

/* Writes go to the kernel at once, so that the client hears of a refusal, and reads back what the kernel kept. */
static bool commit(struct thread *thread, bool written)
{
    thread->process->target->epoch++;
    written = written && regcache_flush(registers_of(thread));
    regcache_invalidate(registers_of(thread));
    return written;
}

static bool moves_pc(struct thread *thread, const struct register_info *info, const uint8_t *bytes)
{
    uint8_t current[REGISTER_SIZE_LIMIT];
    return info->number == thread->process->cpu.arch->pc && regcache_read(registers_of(thread), info, current) &&
           memcmp(current, bytes, info->bits / 8U) != 0;
}

static bool write_registers(struct thread *thread, unsigned first, unsigned count, const uint8_t *bytes, bool ends_call)
{
    if (!thread_settle(thread))
        return false;
    bool written = true;
    for (unsigned number = first; number < first + count && written; number++) {
        const struct register_info *info = process_register(thread->process, number);
        bool moves = moves_pc(thread, info, bytes);
        traced(thread)->was_moved |= moves;
        if (ends_call && moves)
            host_system_call_forget(registers_of(thread));
        written = regcache_write(registers_of(thread), info, bytes);
        bytes += info->bits / 8U;
    }
    return commit(thread, written);
}

static bool write_pc(struct thread *thread, uint64_t address)
{
    struct code_point at;
    return regcache_location(registers_of(thread), &at) &&
           host_set_location(registers_of(thread), (struct code_point){address, at.mode});
}

/* The state is each register set after its note type and its size. */
static bool save_registers(struct thread *thread, struct buffer *state)
{
    struct regcache *cache = registers_of(thread);
    const struct register_info *info;
    for (unsigned number = 0; (info = process_register(thread->process, number)); number++)
        regcache_fetch(cache, info->note);
    for (const struct regset *set = cache->sets; set < cache->sets + REGCACHE_SET_LIMIT; set++) {
        if (!set->valid)
            continue;
        buffer_add(state, (uint32_t[]){set->note, set->size}, 2 * sizeof(uint32_t));
        buffer_add(state, set->bytes, set->size);
    }
    return !state->failed;
}

static bool restore_registers(struct thread *thread, struct span state)
{
    if (!thread_settle(thread))
        return false;
    bool stored = true;
    for (struct cursor cursor = cursor_make(state, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
         stored && cursor_left(&cursor);) {
        uint32_t note = cursor_u32(&cursor);
        stored = regcache_store(registers_of(thread), note, cursor_take(&cursor, cursor_u32(&cursor)));
    }
    return commit(thread, stored);
}

static bool write_siginfo(struct thread *thread, struct span bytes)
{
    siginfo_t info = {0};
    memcpy(&info, bytes.data, MIN(bytes.size, sizeof info));
    info = siginfo_convert(&info, thread->process->cpu.arch->address_size, sizeof(long));
    return ptrace_set_siginfo(lwp(thread), &info);
}

const struct write_ops debug_write_ops = {
    .memory = write_memory,
    .registers = write_registers,
    .pc = write_pc,
    .save_registers = save_registers,
    .restore_registers = restore_registers,
    .siginfo = write_siginfo,
    .map_memory = thread_map_memory,
    .unmap_memory = thread_unmap_memory,
};
