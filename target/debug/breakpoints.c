#include "target/debug/breakpoints.h"

#include "base/cleanup.h"
#include "target/debug/orders.h"
#include "target/debug/pages/pages.h"
#include "target/debug/patching/patching.h"
#include "target/debug/thread_agent.h"
#include "target/debug/vetting.h"

enum status breakpoint_insert(struct process *process, uint64_t address, unsigned kind,
                              struct breakpoint_script *script)
{
    trap_actions_note(process);
    struct trap *trap = vet_and_plant(process, address, kind);
    if (!trap)
        return STATUS_SYSTEM;
    trap->for_client = true;
    breakpoint_script_free(&trap->script);
    trap->script = TAKE(*script, (struct breakpoint_script){0});
    return STATUS_OK;
}

void breakpoint_remove(struct process *process, uint64_t address)
{
    struct trap *trap = trap_table_find(traps_of(process), address);
    if (!trap)
        return;
    trap->for_client = false;
    breakpoint_script_free(&trap->script);
    trap_update(traps_of(process), trap);
    /* Some kernels write code only through a stopped thread, and a patch may never stop one. */
    if (trap->inserted && !trap_is_used(trap))
        process_halt(process);
}

static bool condition_holds(const bytecode_list *conditions, const struct agent_target *agent)
{
    for (size_t i = 0; i < conditions->count; i++) {
        uint64_t value;
        if (agent_evaluate(buffer_span(&conditions->items[i]), agent, &value) != STATUS_OK || value != 0)
            return true;
    }
    return conditions->count == 0;
}

bool breakpoint_judge(struct thread *thread, const struct trap *trap)
{
    struct process *process = thread->process;
    AUTO_BUFFER struct buffer output = {0};
    struct agent_target agent = thread_agent(thread);
    agent.output = &output;
    if (!trap->for_client || process->phase != PROCESS_DEBUGGED || !condition_holds(&trap->script.conditions, &agent))
        return false;
    bool failed = false;
    for (size_t i = 0; i < trap->script.commands.count && !failed; i++)
        failed = agent_evaluate(buffer_span(&trap->script.commands.items[i]), &agent, NULL) != STATUS_OK;
    if (output.size > 0)
        (void)!write(process->target->print_fd, output.data, output.size);
    return failed || trap->script.commands.count == 0;
}

static struct hardware_point *find_point(struct process *process, struct hardware_point wanted)
{
    for (struct hardware_point *point = process->points; point < process->points + process->point_count; point++)
        if (point->kind == wanted.kind && point->address == wanted.address && point->length == wanted.length)
            return point;
    return NULL;
}

void process_change_points(struct process *process)
{
    struct traced_process *own = traced_process(process);
    own->point_generation++;
    if (process->attached && own->points_note == 0)
        own->points_note = watcher_note_points(process->pid);
}

/* Threads take the new set as they resume. One takes it now, so that the client hears if the kernel refuses. */
static enum status insert_in_registers(struct process *process, struct hardware_point point)
{
    TRY(host_points_check(&process->cpu, &point, 1));
    if (process->point_count == HARDWARE_POINT_LIMIT)
        return STATUS_OVER_BUDGET;
    process->points[process->point_count] = point;
    TRY(host_points_check(&process->cpu, process->points, process->point_count + 1));
    process_change_points(process);
    const struct thread *thread = process_stopped_thread(process);
    if (thread)
        traced(thread)->has_points = true;
    if (thread && !host_points_apply(&process->cpu, lwp(thread), process->points, process->point_count + 1))
        return STATUS_SYSTEM;
    process->point_count++;
    return STATUS_OK;
}

/* A kind that only this CPU's registers lack stays unsupported, since a client asks about each kind once. */
enum status hardware_point_insert(struct process *process, struct hardware_point point)
{
    if (find_point(process, point))
        return STATUS_OK;
    /* Each comes back when it is next hot, unless the point is in its way. */
    if (HAS_PATCHES && !patches_withdraw(traps_through(process), 0, UINT64_MAX))
        return STATUS_SYSTEM;
    enum status status = insert_in_registers(process, point);
    bool lacks_kind = status == STATUS_UNSUPPORTED && process->cpu.watch_slots > 0;
    if (!HAS_PAGE_WATCHPOINTS || status == STATUS_OK || lacks_kind || point.kind == POINT_EXECUTE ||
        (status == STATUS_SYSTEM && errno != ENOSPC))
        return status;
    return pages_insert(process, point);
}

void hardware_point_remove(struct process *process, struct hardware_point point)
{
    pages_remove(process, point);
    struct hardware_point *found = find_point(process, point);
    if (!found)
        return;
    *found = process->points[--process->point_count];
    process_change_points(process);
}

void process_clear_points(struct process *process)
{
    pages_clear(process);
    if (process->point_count == 0)
        return;
    process->point_count = 0;
    process_change_points(process);
    process_halt(process);
}
