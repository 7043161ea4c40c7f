#include "target/debug/step_over.h"

#include "arch/execute.h"
#include "target/debug/hits.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/scratch.h"
#include "target/debug/signals.h"
#include "target/debug/stepping.h"

enum {
    STACK_REACH = 4096,
};

/* The kernel's copy is not atomic and fires no watchpoint, so data that other threads may share is left to the CPU. */
struct emulation {
    const struct process *process;
    struct tracee_memory memory;
    uint64_t sp;
    bool jumps;
};

static bool may_access(const struct emulation *emulation, uint64_t address, bool is_jump_target)
{
    return emulation->process->point_count == 0 && !pages_are_watched(emulation->process) &&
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

/* If that fails, a further signal only makes the step-over begin again. */
static void mask_if_signal_waits(struct thread *thread)
{
    if (signal_is_waiting(thread))
        thread_block_signals(thread);
}

static enum departure enter_slot(struct thread *thread, const struct displaced_instruction *displaced)
{
    struct step_over *step_over = &traced(thread)->step_over;
    bool must_stop = thread_is_stepping(thread) || signal_is_waiting(thread);
    mask_if_signal_waits(thread);
    step_over->stage = STEP_OVER_IN_SLOT;
    step_over->slot = displaced->slot;
    step_over->next = (struct code_point){step_over->at.address + displaced->instruction.length, step_over->at.mode};
    (void)!host_set_location(registers_of(thread), (struct code_point){displaced->slot, step_over->at.mode});
    return must_stop && displaced->jumps_back ? DEPART_STEP : DEPART_CONTINUE;
}

/* A system call may block for ever, so the trap goes back as soon as the call has begun. */
static enum departure step_in_place(struct thread *thread, struct trap *trap,
                                    const struct displaced_instruction *displaced)
{
    bool calls = displaced && displaced->instruction.flow == FLOW_SYSTEM_CALL;
    enum departure departure = calls ? DEPART_TO_SYSTEM_CALL : step_one_instruction(thread);
    if (departure == DEPART_NOT_YET)
        return departure;
    mask_if_signal_waits(thread);
    traced(thread)->step_over.stage = STEP_OVER_IN_PLACE;
    trap_lift(traps_of(thread->process), trap);
    return departure;
}

enum departure step_over_begin(struct thread *thread)
{
    struct process *process = thread->process;
    struct step_over *step_over = &traced(thread)->step_over;
    struct trap *trap = trap_table_find(traps_of(process), step_over->at.address);
    struct code_point at;
    if (!trap || !trap->inserted || !regcache_location(registers_of(thread), &at) || at.address != trap->address) {
        step_over->stage = STEP_OVER_NONE;
        return DEPART_CONTINUE;
    }
    const struct displaced_instruction *displaced = displaced_decode(process, trap, at);
    if (schedule_of(process->target)->in_place == thread)
        return step_in_place(thread, trap, displaced);
    if (displaced && displaced->may_emulate && !(at.mode & (MODE_IN_DELAY_SLOT | MODE_NULLIFIED)) &&
        emulate(thread, &displaced->instruction)) {
        step_over->stage = STEP_OVER_NONE;
        thread_finish_step(thread);
        return DEPART_CONTINUE;
    }
    if (displaced && displaced_copy(thread, trap, at))
        return enter_slot(thread, displaced);
    if (thread->state == THREAD_STOPPED)
        schedule_of(process->target)->in_place = thread;
    return DEPART_NOT_YET;
}

void step_over_cancel(struct thread *thread)
{
    struct step_over *step_over = &traced(thread)->step_over;
    struct process *process = thread->process;
    if (step_over->stage == STEP_OVER_IN_PLACE)
        trap_update(traps_of(process), trap_table_find(traps_of(process), step_over->at.address));
    thread_unblock_signals(thread);
    if (schedule_of(process->target)->in_place == thread)
        schedule_of(process->target)->in_place = NULL;
    step_over->stage = STEP_OVER_NONE;
}

/* The thread has stopped before the instruction, or because of it. */
static bool end_before(struct thread *thread, siginfo_t *info, enum host_trap cause, uint64_t stopped_at)
{
    struct step_over *step_over = &traced(thread)->step_over;
    if (stopped_at != step_over->at.address)
        (void)!host_set_location(registers_of(thread), step_over->at);
    if (info && cause != HOST_TRAP_DEBUG && signal_is_fault(info)) {
        if ((uintptr_t)info->si_addr == stopped_at)
            info->si_addr = (void *)(uintptr_t)step_over->at.address;
        return false;
    }
    step_over->stage = STEP_OVER_OWED;
    if (!info || cause == HOST_TRAP_DEBUG)
        return false;
    signal_hold(thread, info);
    return true;
}

/* The instruction was the program's own breakpoint. A debugger steps over one that it has put a breakpoint on. */
static void end_at_own_trap(struct thread *thread, const siginfo_t *info, struct code_point at)
{
    const struct trap *trap = trap_table_find(traps_of(thread->process), at.address);
    at.address += trap->code.size;
    if (!trap->for_client)
        signal_arrive(thread, info);
    else if (host_set_location(registers_of(thread), at))
        thread_finish_step(thread);
}

bool step_over_end(struct thread *thread, siginfo_t *info)
{
    struct step_over *step_over = &traced(thread)->step_over;
    if (step_over->stage == STEP_OVER_NONE || step_over->stage == STEP_OVER_OWED)
        return false;
    bool in_slot = step_over->stage == STEP_OVER_IN_SLOT;
    bool stepped = traced(thread)->resumed == TRACEE_STEP;
    step_over_cancel(thread);
    struct code_point at;
    if (!regcache_location(registers_of(thread), &at))
        return false;
    enum host_trap cause = info ? host_classify_trap(info, stepped) : HOST_TRAP_NONE;
    if (cause == HOST_TRAP_BREAKPOINT)
        at.address -= thread->process->cpu.arch->breakpoint_pc_advance;
    if (!in_slot && cause == HOST_TRAP_BREAKPOINT && at.address == step_over->at.address) {
        end_at_own_trap(thread, info, at);
        return true;
    }
    if (at.address == (in_slot ? step_over->slot : step_over->at.address))
        return cause != HOST_TRAP_BREAKPOINT && end_before(thread, info, cause, at.address);
    if (!in_slot || at.address - step_over->slot != step_over->next.address - step_over->at.address)
        return false;
    (void)!host_set_location(registers_of(thread), step_over->next);
    if (!stepped)
        thread_finish_step(thread);
    return cause == HOST_TRAP_BREAKPOINT;
}
