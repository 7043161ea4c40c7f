/* A core's threads, with every register that their notes hold. */
#include "arch/abi.h"
#include "base/cursor.h"
#include "target/core/core.h"
#include "target/core/glibc_threads.h"
#include "target/inspect.h"
#include "target/space.h"
#include "unwind/modules/module.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static struct core *core_of(const struct thread *thread)
{
    return thread->process->target->context;
}

/* What describes the machine is written once, after the last thread's own notes. */
static struct span find_set(const void *context, uint32_t note)
{
    const struct core *core = core_of(context);
    const struct core_thread *own = ((const struct thread *)context)->context;
    return core_thread_note(note == NOTE_MACHINE_LAYOUT ? &core->notes.threads.items[core->notes.threads.count - 1]
                                                        : own,
                            core->arch, note);
}

static const struct register_set_quirks *quirks_of(const struct core *core)
{
    static const struct register_set_quirks none;
    return core->arch->linux_abi->register_sets ? core->arch->linux_abi->register_sets : &none;
}

bool core_add_threads(struct core *core)
{
    struct core_notes *notes = &core->notes;
    struct process *process = core->target->processes;
    process_set_pid(process, (int)(notes->pid ? notes->pid : notes->threads.items[0].tid));
    for (struct core_thread *own = notes->threads.items; own < notes->threads.items + notes->threads.count; own++) {
        struct thread_snapshot *snapshot = process_add_snapshot(process, own->tid);
        if (!snapshot)
            return false;
        process->last_thread->context = own;
        snapshot->registers = own->registers;
        /* A core has only the leader's name, and repeats the signal for every thread. */
        if (own->tid == (uint32_t)process->pid)
            snprintf(snapshot->name, sizeof snapshot->name, "%s", notes->name);
    }
    struct thread *first = process->threads;
    struct signal_facts signal = notes->threads.items[0].signal;
    snapshot_set_signal(first->snapshot, core->arch, signal);
    first->stop.kind = signal.number > 0 ? STOP_SIGNAL : STOP_ATTACHED;
    first->stop.value = signal.number;
    return true;
}

static bool reaches_root(struct core *core, const struct unspool_registers *registers)
{
    struct unspool_walker *walker = shared_walker();
    struct unspool_frame frame;
    if (!walker)
        return false;
    unspool_walk_begin(walker, target_space(core->target), registers, NULL);
    while (unspool_walk_step(walker, &frame))
        continue;
    return unspool_walk_end(walker, NULL) == UNSPOOL_END_OUTERMOST;
}

void core_restore_modes(struct core *core)
{
    const struct unspool_arch *arch = core->arch;
    for (struct thread *thread = core->target->processes->threads; thread && arch->elf_abi->marks_compressed_code;
         thread = thread->next) {
        struct unspool_registers *given = &thread->snapshot->registers, compressed = *given;
        compressed.value[arch->pc] |= 1;
        if (given->value[arch->pc] % 4 == 2
                ? space_code_at(target_space(core->target), given->value[arch->pc], NULL) == CODE_PRESENT
                : !reaches_root(core, given) && reaches_root(core, &compressed))
            *given = compressed;
    }
}

/* A feature with no registers of its own goes with the one before it. */
static uint32_t features_with_sets(const struct unspool_arch *arch, const struct register_sets *sets)
{
    uint32_t features = 0;
    bool is_there = true;
    for (unsigned i = 0; i < arch->feature_count; i++) {
        const struct register_feature *feature = &arch->features[i];
        if (feature->count)
            is_there = !feature->optional || register_set(sets, feature->registers[feature->count - 1].note).size;
        features |= (uint32_t)is_there << i;
    }
    return features;
}

bool core_describe_cpu(struct core *core)
{
    struct target_cpu *cpu = &core->target->processes->cpu;
    struct register_sets sets = {find_set, core->target->processes->threads};
    cpu->features = features_with_sets(core->arch, &sets);
    if (quirks_of(core)->describe)
        cpu->arch = quirks_of(core)->describe(core->arch, &sets, &cpu->features, &cpu->lldb_aliases);
    core->variant = cpu->arch == core->arch ? NULL : (void *)cpu->arch;
    return cpu->arch || target_fail(core->target, "out of memory");
}

static struct span arranged_set(struct thread *thread, uint32_t note)
{
    struct core *core = core_of(thread);
    struct arranged_set *set = &core->arranged;
    if (set->thread != thread->context || set->note != note) {
        struct register_sets sets = {find_set, thread};
        set->thread = thread->context;
        set->note = note;
        set->bytes = quirks_of(core)->arrange
                         ? quirks_of(core)->arrange(thread->process->cpu.arch, &sets, note, set->room)
                         : register_set(&sets, note);
    }
    return set->bytes;
}

bool core_read_register(struct thread *thread, const struct register_info *info, void *bytes)
{
    memset(bytes, 0, info->bits / 8U);
    errno = ENOENT;
    return info->note == NOTE_NONE ||
           register_from_set(thread->process->cpu.arch, info, arranged_set(thread, info->note), bytes);
}

static uint64_t pointer_in_notes(struct thread *thread)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    FOR_EACH_REGISTER (info, arch) {
        uint8_t bytes[sizeof(uint64_t)];
        if (info->generic && strcmp(info->generic, "tp") == 0 && core_read_register(thread, info, bytes))
            return bytes_load(bytes, info->bits / 8U, arch->big_endian);
    }
    const struct register_set_quirks *quirks = quirks_of(core_of(thread));
    return quirks->thread_pointer ? quirks->thread_pointer(&(struct register_sets){find_set, thread}) : 0;
}

/* The kernel leaves it out on MIPS and 32-bit ARM, and QEMU and gcore on more. */
bool core_thread_pointer(struct thread *thread, uint64_t *pointer)
{
    *pointer = pointer_in_notes(thread);
    errno = ENOENT;
    return *pointer || glibc_thread_pointer(thread, pointer) == STATUS_OK;
}

bool core_siginfo(const struct thread *thread, struct buffer *out)
{
    struct span siginfo = find_set(thread, NT_SIGINFO);
    buffer_add(out, siginfo.data, siginfo.size);
    errno = ENOENT;
    return siginfo.size > 0;
}
