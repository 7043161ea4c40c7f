/* Getting a thread past a trap that stays in place for the others. In order of preference, the instruction under the
 * trap is emulated, is run from a copy, or is stepped where it is with every other thread stopped.
 *
 * A hit has been counted by now, so it must not happen again: a signal that comes before the instruction has run is
 * held, and the rest are blocked, until it has. */
#include "arch/execute.h"
#include "target/debug/internal.h"

enum {
    STACK_REACH = 4096,
};

void passage_owe(struct thread *thread, struct code_point at)
{
    traced(thread)->passage = (struct passage){.stage = PASSAGE_OWED, .at = at};
}

/* The kernel's copy is not atomic and fires no watchpoint, so data that other threads may share is left to the CPU. */
struct emulation {
    const struct process *process;
    struct tracee_memory memory;
    uint64_t sp;
    bool jumps;
};

static bool may_access(const struct emulation *emulation, uint64_t address, bool is_jump_target)
{
    return emulation->process->point_count == 0 &&
           (is_jump_target || address - emulation->sp + STACK_REACH < 2 * (uint64_t)STACK_REACH);
}

static bool load(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct emulation *emulation = context;
    return may_access(emulation, address, emulation->jumps) &&
           tracee_memory_load(&emulation->memory, address, bytes, size);
}

static bool store(void *context, uint64_t address, const void *bytes, size_t size)
{
    const struct emulation *emulation = context;
    return may_access(emulation, address, false) && tracee_memory_store(&emulation->memory, address, bytes, size);
}

static bool emulate(struct thread *thread, const struct instruction *instruction)
{
    const struct unspool_arch *arch = thread->process->cpu.arch;
    struct unspool_registers before;
    if (!regcache_get_all(registers_of(thread), &before))
        return false;
    struct unspool_registers after = before;
    struct emulation emulation = {
        thread->process, {lwp(thread), -1}, before.value[arch->sp], instruction->flow != FLOW_NEXT};
    struct code_point next;
    if (execute_instruction(arch, instruction, &(struct execute_memory){load, store, &emulation}, &after, &next) !=
        STATUS_OK)
        return false;
    FOR_EACH_BIT (number, after.known)
        if (after.value[number] != before.value[number])
            (void)!regcache_set(registers_of(thread), (unsigned)number, after.value[number]);
    thread->process->target->epoch++;
    return host_set_location(registers_of(thread), next);
}

static void mask_if_signal_waits(struct thread *thread)
{
    struct passage *passage = &traced(thread)->passage;
    passage->masked = signal_is_waiting(thread) && ptrace_block_signals(lwp(thread), &passage->mask);
}

static enum departure enter_slot(struct thread *thread, const struct detour *detour)
{
    struct passage *passage = &traced(thread)->passage;
    bool must_stop = thread->intent.kind == INTENT_STEP || signal_is_waiting(thread);
    mask_if_signal_waits(thread);
    passage->stage = PASSAGE_IN_SLOT;
    passage->slot = detour->slot;
    passage->next = (struct code_point){passage->at.address + detour->instruction.length, passage->at.mode};
    (void)!host_set_location(registers_of(thread), (struct code_point){detour->slot, passage->at.mode});
    return must_stop && detour->jumps_back ? DEPART_STEP : DEPART_CONTINUE;
}

/* A system call may block for ever, so the trap goes back as soon as the call has begun. */
static enum departure step_in_place(struct thread *thread, struct trap *trap, const struct detour *detour)
{
    bool calls = detour && detour->instruction.flow == FLOW_SYSTEM_CALL;
    enum departure departure = calls ? DEPART_TO_SYSTEM_CALL : step_one_instruction(thread);
    if (departure == DEPART_NOT_YET)
        return departure;
    mask_if_signal_waits(thread);
    traced(thread)->passage.stage = PASSAGE_IN_PLACE;
    trap_lift(traps_of(thread->process), trap);
    return departure;
}

enum departure passage_begin(struct thread *thread)
{
    struct process *process = thread->process;
    struct passage *passage = &traced(thread)->passage;
    struct trap *trap = space_trap(traps_of(process), passage->at.address);
    struct code_point at;
    if (!trap || !trap->inserted || !regcache_location(registers_of(thread), &at) || at.address != trap->address) {
        passage->stage = PASSAGE_NONE;
        return DEPART_CONTINUE;
    }
    const struct detour *detour = detour_decode(process, trap, at);
    if (schedule_of(process->target)->passer == thread)
        return step_in_place(thread, trap, detour);
    if (detour && detour->may_emulate && !(at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)) &&
        emulate(thread, &detour->instruction)) {
        passage->stage = PASSAGE_NONE;
        thread_finish_step(thread);
        return DEPART_CONTINUE;
    }
    if (detour && detour_place(thread, trap, at))
        return enter_slot(thread, detour);
    if (thread->state == THREAD_STOPPED)
        schedule_of(process->target)->passer = thread;
    return DEPART_NOT_YET;
}

void passage_cancel(struct thread *thread)
{
    struct passage *passage = &traced(thread)->passage;
    struct process *process = thread->process;
    if (passage->stage == PASSAGE_IN_PLACE)
        trap_update(traps_of(process), space_trap(traps_of(process), passage->at.address));
    if (passage->masked)
        ptrace_set_signal_mask(lwp(thread), &passage->mask);
    if (schedule_of(process->target)->passer == thread)
        schedule_of(process->target)->passer = NULL;
    passage->stage = PASSAGE_NONE;
    passage->masked = false;
}

/* The thread has stopped before the instruction, or because of it. */
static bool end_before(struct thread *thread, siginfo_t *info, enum host_trap cause, uint64_t stopped_at)
{
    struct passage *passage = &traced(thread)->passage;
    if (stopped_at != passage->at.address)
        (void)!host_set_location(registers_of(thread), passage->at);
    if (info && cause != HOST_TRAP_DEBUG && signal_is_fault(info)) {
        if ((uintptr_t)info->si_addr == stopped_at)
            info->si_addr = (void *)(uintptr_t)passage->at.address;
        return false;
    }
    passage->stage = PASSAGE_OWED;
    if (!info || cause == HOST_TRAP_DEBUG)
        return false;
    signal_hold(thread, info);
    return true;
}

/* The instruction was the program's own breakpoint. A debugger steps over one that it has put a breakpoint on. */
static void end_at_own_trap(struct thread *thread, const siginfo_t *info, struct code_point at)
{
    const struct trap *trap = space_trap(traps_of(thread->process), at.address);
    at.address += trap->code.size;
    if (!trap->for_client)
        signal_arrive(thread, info);
    else if (host_set_location(registers_of(thread), at))
        thread_finish_step(thread);
}

bool passage_end(struct thread *thread, siginfo_t *info)
{
    struct passage *passage = &traced(thread)->passage;
    if (passage->stage == PASSAGE_NONE || passage->stage == PASSAGE_OWED)
        return false;
    bool in_slot = passage->stage == PASSAGE_IN_SLOT;
    bool stepped = traced(thread)->resumed == TRACEE_STEP;
    passage_cancel(thread);
    struct code_point at;
    if (!regcache_location(registers_of(thread), &at))
        return false;
    enum host_trap cause = info ? host_classify_trap(info, stepped) : HOST_TRAP_NONE;
    if (cause == HOST_TRAP_BREAKPOINT)
        at.address -= thread->process->cpu.arch->breakpoint_pc_advance;
    if (!in_slot && cause == HOST_TRAP_BREAKPOINT && at.address == passage->at.address) {
        end_at_own_trap(thread, info, at);
        return true;
    }
    if (at.address == (in_slot ? passage->slot : passage->at.address))
        return cause != HOST_TRAP_BREAKPOINT && end_before(thread, info, cause, at.address);
    if (!in_slot || at.address - passage->slot != passage->next.address - passage->at.address)
        return false;
    (void)!host_set_location(registers_of(thread), passage->next);
    if (!stepped)
        thread_finish_step(thread);
    return cause == HOST_TRAP_BREAKPOINT;
}
