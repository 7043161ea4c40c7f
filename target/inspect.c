#include "target/inspect.h"

#include "base/cursor.h"
#include "target/auxv.h"
#include "target/ops.h"
#include "target/space.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD_BATCH = 64,
};

static bool is_unknown(void)
{
    errno = ENOENT;
    return false;
}

size_t process_read(struct process *process, uint64_t address, void *bytes, size_t size)
{
    const struct target_ops *ops = process->target->ops;
    return (ops->read ? ops->read : process_read_through_space)(process, address, bytes, size);
}

static size_t read_for_unwinder(void *process, uint64_t address, void *bytes, size_t size)
{
    return process_read(process, address, bytes, size);
}

struct unspool_memory process_memory(struct process *process)
{
    return (struct unspool_memory){read_for_unwinder, process};
}

enum status process_read_words(struct process *process, uint64_t address, uint64_t *words, size_t count)
{
    const struct unspool_arch *arch = process->cpu.arch;
    size_t word = arch->address_size;
    uint8_t bytes[WORD_BATCH * sizeof *words];
    for (size_t done = 0; done < count;) {
        size_t batch = MIN(count - done, (size_t)WORD_BATCH);
        if (process_read(process, arch_wrap(arch, address + done * word), bytes, batch * word) != batch * word)
            return STATUS_UNREADABLE;
        for (size_t i = 0; i < batch; i++)
            words[done++] = bytes_load(bytes + i * word, word, arch->big_endian);
    }
    return STATUS_OK;
}

enum status process_read_path(struct process *process, uint64_t address, struct buffer *path)
{
    char piece[256];
    for (size_t done = 0; done < PATH_MAX; done += sizeof piece) {
        size_t size = process_read(process, address + done, piece, sizeof piece), length = strnlen(piece, size);
        buffer_add(path, piece, length);
        if (length < size)
            return path->failed ? STATUS_NO_MEMORY : STATUS_OK;
        if (size < sizeof piece)
            return STATUS_UNREADABLE;
    }
    return STATUS_OVER_BUDGET;
}

bool process_auxv(const struct process *process, struct buffer *out)
{
    const struct target_ops *ops = process->target->ops;
    return ops->auxv ? ops->auxv(process, out) : is_unknown();
}

uint64_t process_auxv_value(const struct process *process, uint64_t type)
{
    AUTO_BUFFER struct buffer auxv = {0};
    return process_auxv(process, &auxv) ? auxv_value(process->cpu.arch, buffer_span(&auxv), type) : 0;
}

bool process_program_path(const struct process *process, struct buffer *out)
{
    const struct target_ops *ops = process->target->ops;
    return ops->program_path ? ops->program_path(process, out) : is_unknown();
}

bool thread_siginfo(const struct thread *thread, struct buffer *out)
{
    const struct target_ops *ops = thread->process->target->ops;
    return ops->siginfo ? ops->siginfo(thread, out) : is_unknown();
}

const struct register_info *process_register(const struct process *process, unsigned number)
{
    FOR_EACH_BIT (index, process->cpu.features) {
        const struct register_feature *feature = &process->cpu.arch->features[index];
        if (number < feature->count)
            return &feature->registers[number];
        number -= feature->count;
    }
    return NULL;
}
bool thread_read_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    const struct target_ops *ops = thread->process->target->ops;
    if (ops->read_register)
        return ops->read_register(thread, info, bytes);
    if (ops->read_other_register && info->number == REGISTER_NONE)
        return ops->read_other_register(thread, info, bytes) || is_unknown();
    const struct unspool_registers *known = &thread->snapshot->registers;
    if (info->number >= REGISTER_LIMIT || info->bits > 64 || !registers_has(known, info->number))
        return is_unknown();
    bytes_store(bytes, info->bits / 8U, thread->process->cpu.arch->big_endian, known->value[info->number]);
    return true;
}

bool thread_registers(struct thread *thread, struct unspool_registers *registers)
{
    if (!thread->snapshot)
        return thread->process->target->ops->registers(thread, registers);
    *registers = thread->snapshot->registers;
    return true;
}

bool thread_location(struct thread *thread, struct code_point *at)
{
    struct unspool_registers registers;
    if (!thread_registers(thread, &registers))
        return false;
    *at = arch_interrupted_at(thread->process->cpu.arch, &registers);
    return true;
}

bool thread_pointer(struct thread *thread, uint64_t *pointer)
{
    const struct target_ops *ops = thread->process->target->ops;
    return ops->thread_pointer ? ops->thread_pointer(thread, pointer) : is_unknown();
}

void thread_name(const struct thread *thread, char name[THREAD_NAME_SIZE])
{
    if (thread->snapshot)
        memcpy(name, thread->snapshot->name, THREAD_NAME_SIZE);
    else
        thread->process->target->ops->thread_name(thread, name);
}

struct signal_facts thread_signal_facts(const struct thread *thread, int signal)
{
    AUTO_BUFFER struct buffer siginfo = {0};
    struct signal_facts facts = {0};
    if (thread_siginfo(thread, &siginfo))
        facts = signal_facts_parse(thread->process->cpu.arch, buffer_span(&siginfo));
    return facts.number == signal ? facts : (struct signal_facts){.number = signal};
}

void thread_describe(struct thread *thread, struct thread_snapshot *snapshot)
{
    if (thread->snapshot) {
        *snapshot = *thread->snapshot;
        return;
    }
    *snapshot = (struct thread_snapshot){.tid = thread->tid};
    thread_name(thread, snapshot->name);
    if (thread->state != THREAD_STOPPED || !thread_registers(thread, &snapshot->registers))
        snapshot->registers.known = 0;
    if (thread->stop.kind == STOP_SIGNAL)
        snapshot_set_signal(snapshot, thread->process->cpu.arch, thread_signal_facts(thread, thread->stop.value));
}

struct thread_snapshot *process_add_snapshot(struct process *process, uint64_t tid)
{
    struct thread_snapshot *snapshot = calloc(1, sizeof *snapshot);
    struct thread *thread = snapshot ? process_add_thread(process, tid, 0) : NULL;
    if (!thread) {
        free(snapshot);
        target_fail(process->target, "out of memory");
        return NULL;
    }
    snapshot->tid = tid;
    return thread->snapshot = snapshot;
}
