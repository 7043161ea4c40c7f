#include "tests/unit/memory_target.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "target/debug/breakpoints.h"
#include "target/inspect.h"
#include "target/ops.h"
#include "target/space.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

struct machine {
    uint8_t memory[MEMORY_TARGET_SIZE];
    bool breaks[MEMORY_TARGET_SIZE];
    uint8_t siginfo[128];
    struct stop stop; /* that is yet to be taken, unless it is STOP_NONE */
};

static struct machine *machine_of(const struct process *process)
{
    return process->target->context;
}

static size_t room_at(uint64_t address)
{
    errno = EFAULT;
    return address - MEMORY_TARGET_START < MEMORY_TARGET_SIZE
               ? MEMORY_TARGET_START + MEMORY_TARGET_SIZE - (size_t)address
               : 0;
}

static size_t read_memory(struct process *process, uint64_t address, void *bytes, size_t size)
{
    size = MIN(size, room_at(address));
    if (size)
        memcpy(bytes, machine_of(process)->memory + (address - MEMORY_TARGET_START), size);
    return size;
}

static bool write_memory(struct process *process, uint64_t address, const void *bytes, size_t size)
{
    if (size > room_at(address))
        return false;
    memcpy(machine_of(process)->memory + (address - MEMORY_TARGET_START), bytes, size);
    process->target->epoch++;
    return true;
}

static bool read_siginfo(const struct thread *thread, struct buffer *out)
{
    buffer_add(out, machine_of(thread->process)->siginfo, sizeof machine_of(thread->process)->siginfo);
    return true;
}

static bool write_siginfo(struct thread *thread, struct span siginfo)
{
    memcpy(machine_of(thread->process)->siginfo, siginfo.data, siginfo.size);
    return true;
}

/* The program's headers, and so its libraries, are whatever has been written at the start of memory. */
static bool read_auxv(const struct process *process, struct buffer *out)
{
    static const uint64_t words[] = {AT_PHDR, MEMORY_TARGET_START, AT_PHNUM, 2, AT_NULL, 0};
    const struct unspool_arch *arch = process->cpu.arch;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        bytes_store(buffer_extend(out, arch->address_size), arch->address_size, arch->big_endian, words[i]);
    return true;
}

static bool read_thread_pointer(struct thread *thread, uint64_t *pointer)
{
    *pointer = thread->snapshot->registers.value[thread->process->cpu.arch->sp];
    return true;
}

static bool write_registers(struct thread *thread, unsigned first, unsigned count, const uint8_t *bytes, bool ends_call)
{
    (void)ends_call;
    for (unsigned number = first; number < first + count; number++) {
        const struct register_info *info = process_register(thread->process, number);
        if (info->number < REGISTER_LIMIT && info->bits <= 64)
            registers_set(&thread->snapshot->registers, info->number,
                          bytes_load(bytes, info->bits / 8U, thread->process->cpu.arch->big_endian));
        bytes += info->bits / 8U;
    }
    return true;
}

static bool write_pc(struct thread *thread, uint64_t address)
{
    registers_set(&thread->snapshot->registers, thread->process->cpu.arch->pc, address);
    return true;
}

static bool save_registers(struct thread *thread, struct buffer *state)
{
    buffer_add(state, &thread->snapshot->registers, sizeof thread->snapshot->registers);
    return true;
}

static bool restore_registers(struct thread *thread, struct span state)
{
    memcpy(&thread->snapshot->registers, state.data, state.size);
    return true;
}

static void resume(struct thread *thread, struct intent intent, int signal)
{
    struct machine *machine = machine_of(thread->process);
    if (machine->stop.kind != STOP_NONE)
        return;
    uint64_t pc = thread->snapshot->registers.value[thread->process->cpu.arch->pc] + 1;
    while (intent.kind != INTENT_STEP && room_at(pc) && !machine->breaks[pc - MEMORY_TARGET_START])
        pc++;
    write_pc(thread, pc);
    enum stop_kind kind = intent.kind == INTENT_STEP ? STOP_STEP : STOP_BREAKPOINT;
    kind = signal ? STOP_KILLED : room_at(pc) ? kind : STOP_EXITED;
    machine->stop = thread->stop = (struct stop){kind, MEMORY_TARGET_PID, thread->tid, signal, pc};
}

static bool expects_stop(const struct target *target)
{
    return machine_of(target->processes)->stop.kind != STOP_NONE;
}

static bool take_stop(struct target *target, struct stop *stop)
{
    *stop = TAKE(machine_of(target->processes)->stop, (struct stop){0});
    return stop->kind != STOP_NONE;
}

static void end_process(struct process *process)
{
    process->phase = PROCESS_UNANNOUNCED;
}

static enum status insert_breakpoint(struct process *process, uint64_t address, unsigned kind,
                                     struct breakpoint_script *script)
{
    (void)kind;
    (void)script;
    if (!room_at(address))
        return STATUS_SYSTEM;
    machine_of(process)->breaks[address - MEMORY_TARGET_START] = true;
    return STATUS_OK;
}

static void remove_breakpoint(struct process *process, uint64_t address)
{
    if (room_at(address))
        machine_of(process)->breaks[address - MEMORY_TARGET_START] = false;
}

/* Its threads never run by themselves, and it has no debug registers and no kernel to map memory. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void leave_alone(struct target *target)
{
}

static bool is_paused(struct target *target)
{
    return true;
}

static void request_stop(struct thread *thread, enum stop_kind reason)
{
}

static bool forget_ended(struct target *target, pid_t pid)
{
    return false;
}

static enum status check_hardware(const struct target_cpu *cpu, const struct hardware_point *points, size_t count)
{
    return STATUS_UNSUPPORTED;
}

static enum status insert_hardware(struct process *process, struct hardware_point point)
{
    return STATUS_UNSUPPORTED;
}

static void remove_hardware(struct process *process, struct hardware_point point)
{
}

static bool map_memory(struct thread *thread, uint64_t hint, uint64_t size, int protection, uint64_t *address)
{
    *address = 0;
    return false;
}

static bool unmap_memory(struct thread *thread, uint64_t address, uint64_t size)
{
    return false;
}

#pragma GCC diagnostic pop

static const struct write_ops write_ops = {
    .memory = write_memory,
    .registers = write_registers,
    .pc = write_pc,
    .save_registers = save_registers,
    .restore_registers = restore_registers,
    .siginfo = write_siginfo,
    .map_memory = map_memory,
    .unmap_memory = unmap_memory,
};

static const struct run_ops run_ops = {
    .resume = resume,
    .run_on = end_process,
    .request_stop = request_stop,
    .interrupt = leave_alone,
    .reconcile = leave_alone,
    .take_stop = take_stop,
    .expects_stop = expects_stop,
    .repeat_stops = leave_alone,
    .resume_bystanders = leave_alone,
    .pause = is_paused,
    .unpause = leave_alone,
    .stay = leave_alone,
    .detach = end_process,
    .forget_ended = forget_ended,
    .kill = end_process,
    .abandon = leave_alone,
};

static const struct point_ops point_ops = {
    .insert_breakpoint = insert_breakpoint,
    .remove_breakpoint = remove_breakpoint,
    .check_hardware = check_hardware,
    .insert_hardware = insert_hardware,
    .remove_hardware = remove_hardware,
};

#define READING                                                                                             \
    .noun = "a model", .read = read_memory, .thread_pointer = read_thread_pointer, .siginfo = read_siginfo, \
    .auxv = read_auxv

static const struct target_ops frozen_ops = {READING};
static const struct target_ops lively_ops = {READING, .write = &write_ops, .run = &run_ops, .points = &point_ops};

static void add_thread(struct process *process, uint64_t tid, const char *name)
{
    const struct unspool_arch *arch = process->cpu.arch;
    struct thread_snapshot *snapshot = process_add_snapshot(process, tid);
    snprintf(snapshot->name, sizeof snapshot->name, "%s", name);
    snapshot->registers.known = arch_all_registers(arch);
    registers_set(&snapshot->registers, arch->pc, MEMORY_TARGET_START);
    registers_set(&snapshot->registers, arch->sp, MEMORY_TARGET_START + MEMORY_TARGET_SIZE / 2);
}

struct target *memory_target_create(const struct unspool_arch *arch, bool is_frozen)
{
    struct target *target = target_create(is_frozen ? &frozen_ops : &lively_ops, NULL, sizeof(struct machine));
    struct process *process = target_add_process(target, MEMORY_TARGET_PID, 0);
    if (!process_create_space(process, arch, &(struct unspool_accessors){.memory = process_memory(process)}, 0))
        abort();
    process->cpu.features = (1U << arch->feature_count) - 1;
    add_thread(process, MEMORY_TARGET_PID, "first");
    add_thread(process, MEMORY_TARGET_WIDE_TID, "<second>");
    return target;
}
