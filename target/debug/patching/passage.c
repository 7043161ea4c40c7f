/* Threads on their way into and out of pads. */
#include "target/debug/patching/patch.h"
#include "target/debug/patching/promotion.h"
#include "target/debug/signals.h"
#include "target/debug/stepping.h"

static size_t read_raw(void *memory, uint64_t address, void *bytes, size_t size)
{
    return tracee_memory_read(memory, address, bytes, size);
}

static bool go_to(struct thread *thread, uint64_t address)
{
    return host_set_location(registers_of(thread), (struct code_point){address, 0});
}

/* A hit that is owed its step-over has been judged, and goes past the conditions. */
static uint64_t place_in_pad(const struct patch *patch, uint64_t pc, bool is_owed)
{
    const struct pad *pad = &patch->pad;
    if (pc == patch->address)
        return pad->address + (is_owed ? pad->moved : pad->entry);
    const struct pad_mark *mark = pad->marks;
    while (mark->stage != PAD_MOVED || mark->pc != pc)
        mark++;
    return pad->address + mark->offset;
}

/* A signal is delivered at the program's own pc, and a guard brings the thread back here afterwards. */
static void pass_patch(struct thread *thread, const struct patch *patch, uint64_t pc)
{
    struct trap_table *table = traps_of(thread->process);
    struct step_over *step_over = &traced(thread)->step_over;
    bool is_owed = pc == patch->address && step_over->stage == STEP_OVER_OWED && step_over->at.address == pc;
    if (thread_is_stepping(thread)) {
        patches_withdraw(table, pc, 1);
    } else if ((is_owed || cover_has_inner(&patch->cover, pc)) && !signal_is_waiting(thread) &&
               patch_is_in_memory(table, patch) && go_to(thread, place_in_pad(patch, pc, is_owed))) {
        step_over->stage = STEP_OVER_NONE;
    }
}

/* It may have been left in for want of a stopped thread to take it out. */
static void lift_if_unused(struct trap_table *table, const struct patch *patch)
{
    trap_update(table, trap_table_find(table, patch->address));
}

void patching_before_departure(struct thread *thread)
{
    if (!thread_is_stepping(thread))
        promotion_consider(thread);
    const struct patches *patches = traps_of(thread->process)->patches;
    struct code_point at;
    if (!patches || thread->state != THREAD_STOPPED || !regcache_location(registers_of(thread), &at))
        return;
    for (size_t i = 0; i < patches->list.count; i++) {
        const struct patch *patch = patches->list.items[i];
        if (patch->is_in)
            lift_if_unused(traps_of(thread->process), patch);
        if (patch->is_in && range_holds(cover_range(&patch->cover), at.address))
            pass_patch(thread, patch, at.address);
    }
    traced(thread)->withdrawals_seen = patches->withdrawals;
}

static bool roll_back(struct thread *thread, const struct pad *pad, const struct pad_mark *mark)
{
    struct unspool_memory memory = {read_raw, &traps_of(thread->process)->memory};
    struct unspool_registers before;
    if (!regcache_get_all(registers_of(thread), &before))
        return false;
    struct unspool_registers after = before;
    if (!pad_roll_back(pad, thread->process->cpu.arch, mark, &memory, &after))
        return false;
    FOR_EACH_BIT (number, after.known)
        if (after.value[number] != before.value[number])
            (void)!regcache_set(registers_of(thread), (unsigned)number, after.value[number]);
    return true;
}

static void undo_fault(struct thread *thread, const siginfo_t *info)
{
    faults_undo(&traps_of(thread->process)->patches->faults, thread, info->si_signo);
}

/* What a client reads as the siginfo of the trap. */
static void show_trap(const struct thread *thread, uint64_t address)
{
    bool has_address = thread->process->cpu.arch->breakpoint_pc_advance == 0;
    siginfo_t info = {.si_signo = SIGTRAP, .si_code = has_address ? TRAP_BRKPT : SI_KERNEL};
    info.si_addr = has_address ? (void *)(uintptr_t)address : NULL;
    ptrace_set_siginfo(lwp(thread), &info);
}

/* Any fault before the moved instructions is ours, and so is a watchpoint that fires there. Before the first of them
 * the hit has been dealt with, which counts for a breakpoint with commands. */
static enum patch_stop leave_pad(struct thread *thread, const struct patch *patch, uint64_t pc, siginfo_t *info)
{
    const struct pad_mark *mark = pad_mark_at(&patch->pad, pc);
    bool is_fault = info && signal_is_fault(info);
    if (!roll_back(thread, &patch->pad, mark))
        return PATCH_STOP_PROGRAMS;
    if (is_fault && mark->stage < PAD_MOVED) {
        undo_fault(thread, info);
        show_trap(thread, patch->address);
        return thread->state == THREAD_STOPPED ? PATCH_STOP_HIT : PATCH_STOP_DEALT_WITH;
    }
    /* The jump came under a thread that was to step, and it has yet to. */
    if (is_fault && pc == patch->pad.address && info->si_signo == SIGTRAP)
        return PATCH_STOP_DEALT_WITH;
    if (is_fault && (uintptr_t)info->si_addr == pc)
        info->si_addr = (void *)(uintptr_t)mark->pc;
    if (mark->stage >= PAD_MOVED && mark->pc == patch->address && (!is_fault || info->si_signo == SIGTRAP))
        step_over_owe(thread, (struct code_point){patch->address, 0});
    return PATCH_STOP_PROGRAMS;
}

/* A guard may have gone since the thread ran into it, and a lead has one at its start only while it is rewritten. If
 * the signal was the program's after all, it comes again. */
static bool has_hit_guard(struct thread *thread, const struct patch *patch, uint64_t pc, const siginfo_t *info)
{
    if (info->si_signo != SIGILL && host_classify_trap(info, false) != HOST_TRAP_BREAKPOINT)
        return false;
    pc -= info->si_signo == SIGILL ? 0 : thread->process->cpu.arch->breakpoint_pc_advance;
    return (cover_has_inner(&patch->cover, pc) || (pc == patch->cover.address && patch->cover.lead > 0)) &&
           (patch->withdrawn_at > traced(thread)->withdrawals_seen ||
            patch_is_in_memory(traps_of(thread->process), patch)) &&
           go_to(thread, pc);
}

enum patch_stop patching_take_stop(struct thread *thread, siginfo_t *info)
{
    const struct patches *patches = traps_of(thread->process)->patches;
    struct code_point at;
    if (!patches || !regcache_location(registers_of(thread), &at))
        return PATCH_STOP_PROGRAMS;
    for (size_t i = 0; i < patches->list.count; i++) {
        const struct patch *patch = patches->list.items[i];
        if (patch_has_pad(patch) && pad_mark_at(&patch->pad, at.address))
            return leave_pad(thread, patch, at.address, info);
        if (info && signal_is_fault(info) && has_hit_guard(thread, patch, at.address, info)) {
            undo_fault(thread, info);
            return PATCH_STOP_DEALT_WITH;
        }
    }
    return PATCH_STOP_PROGRAMS;
}
