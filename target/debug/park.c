#include "target/debug/park.h"

#include "target/debug/inject.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"

/* A thread that was stepped goes on stepping until it is resumed in another way. */
static void park_thread(struct thread *thread)
{
    struct traced_thread *own = traced(thread);
    const struct process *process = thread->process;
    if (thread->state != THREAD_STOPPED || !thread_settle(thread))
        return;
    if (own->has_points && host_points_apply(&process->cpu, lwp(thread), process->points, 0)) {
        own->has_points = false;
        own->point_generation = traced_process(process)->point_generation - 1;
    }
    if (own->resumed == TRACEE_STEP && own->signals.count == 0 && thread_stop_afresh(thread))
        own->resumed = TRACEE_CONTINUE;
}

static void park_traps(struct process *process, struct thread *stopped)
{
    struct trap_table *table = traps_of(process);
    struct code_point at = {0};
    if (table->users > 1 || table->vforks > 0 || !process_is_still(process))
        return;
    if (stopped)
        (void)!regcache_location(registers_of(stopped), &at);
    trap_table_park(table, at.address);
}

void target_park(struct target *target, struct thread *stopped)
{
    if (schedule_of(target)->resumed > 0) {
        if (stopped && stopped->process->attached)
            park_thread(stopped);
        return;
    }
    for (struct process *process = target->processes; process; process = process->next) {
        if (!process->attached || process->phase != PROCESS_DEBUGGED)
            continue;
        for (struct thread *thread = process->threads; thread; thread = thread->next)
            park_thread(thread);
        park_traps(process, stopped);
        pages_park(process);
    }
}
