#include "target/debug/hits.h"

#include "target/debug/breakpoints.h"
#include "target/debug/patching/patching.h"
#include "target/debug/stepping.h"
#include "target/debug/stop_queue.h"
#include "target/debug/tracing/collect.h"

void thread_finish_step(struct thread *thread)
{
    struct code_point at;
    if (tracing_is_stepping(thread))
        tracing_step(thread);
    if (thread->intent.kind != INTENT_STEP || !regcache_location(registers_of(thread), &at) ||
        range_holds(thread->intent.range, at.address))
        return;
    /* The client will step over this breakpoint itself, so its commands run now or never. */
    const struct trap *trap = trap_table_find(traps_of(thread->process), at.address);
    if (trap && trap->script.commands.count > 0 && !breakpoint_judge(thread, trap))
        step_over_owe(thread, at);
    thread_queue_stop(thread, STOP_STEP, 0, at.address);
}

static void take_hit(struct thread *thread, const struct trap *trap, struct code_point at)
{
    if (step_ends_at(thread, at.address)) {
        thread_finish_step(thread);
        return;
    }
    bool is_traced = HAS_TRACEPOINTS && trap->for_tracing;
    if (is_traced)
        tracing_hit(thread, at.address);
    bool stops = breakpoint_judge(thread, trap);
    if (stops)
        thread_queue_stop(thread, STOP_BREAKPOINT, 0, at.address);
    /* A client steps over its own breakpoint, but knows nothing of a tracepoint's trap. */
    if (trap->inserted && (!stops || is_traced))
        step_over_owe(thread, at);
}

static bool handle_breakpoint(struct thread *thread)
{
    struct process *process = thread->process;
    struct code_point at;
    if (!regcache_location(registers_of(thread), &at))
        return true;
    unsigned advance = process->cpu.arch->breakpoint_pc_advance;
    at.address -= advance;
    struct trap *trap = trap_table_find(traps_of(process), at.address);
    /* With no trap of ours there now, either the program has its own, or ours went after the thread had hit it. */
    if (!trap || (!trap->inserted && trap_is_in_memory(traps_of(process), trap)))
        return false;
    if (advance > 0 && !host_set_location(registers_of(thread), at))
        return true;
    /* It may have been left in for want of a stopped thread to take it out. */
    if (!trap_is_used(trap))
        trap_lift(traps_of(process), trap);
    take_hit(thread, trap, at);
    return true;
}

/* A trap for two instruction sets may be hit in its middle, or may have gone since. The instruction that is there now
 * is then run again, and if the fault was its own, it comes back. */
static bool handle_trap_instruction(struct thread *thread, bool is_illegal)
{
    struct trap_table *table = traps_of(thread->process);
    struct code_point at;
    uint32_t narrow = arch_code_pointer(thread->process->cpu.arch, 1, 0).mode;
    bool is_ours = narrow && regcache_location(registers_of(thread), &at) &&
                   trap_table_settle(table, at.address, at.mode & narrow);
    return ((is_ours || !is_illegal) && handle_breakpoint(thread)) || table->withdrawals != traced(thread)->withdrawals;
}

static void handle_debug_trap(struct thread *thread, const struct arrival *arrival)
{
    const struct hardware_point *point = arrival->point;
    if (point && point->kind == POINT_EXECUTE)
        thread_queue_stop(thread, STOP_HARDWARE_BREAKPOINT, 0, point->address);
    else if (point)
        thread_queue_stop(thread, STOP_WATCHPOINT, (int)point->kind, arrival->point_address);
    else if (traced(thread)->resumed == TRACEE_STEP)
        thread_finish_step(thread);
}

static bool handle_patch(struct thread *thread, siginfo_t *info)
{
    enum patch_stop stop = HAS_PATCHES ? patching_take_stop(thread, info) : PATCH_STOP_PROGRAMS;
    struct code_point at;
    if (stop == PATCH_STOP_HIT && regcache_location(registers_of(thread), &at)) {
        const struct trap *trap = trap_table_find(traps_of(thread->process), at.address);
        if (trap)
            take_hit(thread, trap, at);
    }
    return stop != PATCH_STOP_PROGRAMS;
}

bool thread_handle_trap(struct thread *thread, struct arrival *arrival)
{
    if (handle_patch(thread, &arrival->info))
        return true;
    switch (host_classify_trap(&arrival->info, traced(thread)->resumed == TRACEE_STEP)) {
    case HOST_TRAP_BREAKPOINT:
        return handle_trap_instruction(thread, false);
    case HOST_TRAP_DEBUG:
        handle_debug_trap(thread, arrival);
        return true;
    default:
        return arrival->info.si_signo == SIGILL && arrival->info.si_code > 0 && handle_trap_instruction(thread, true);
    }
}
