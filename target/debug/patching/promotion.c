#include "target/debug/patching/promotion.h"

#include "base/cleanup.h"
#include "target/debug/pages/pages.h"
#include "target/debug/patching/build.h"
#include "target/debug/shadow_stack.h"
#include "target/debug/tracing/experiment.h"
#include "target/inspect.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

enum {
    HOT_PASSES = 100, /* which cost about as much as making a patch */
};

enum eagerness {
    PATCH_WHEN_HOT = 1,
    PATCH_NEVER,
    PATCH_ALWAYS, /* every breakpoint, even one with no condition, as soon as the program runs */
};

static enum eagerness eagerness(void)
{
    static enum eagerness chosen;
    if (!chosen) {
        const char *value = getenv("UNSPOOL_PATCH") ?: "";
        chosen = strcmp(value, "never") == 0    ? PATCH_NEVER
                 : strcmp(value, "always") == 0 ? PATCH_ALWAYS
                                                : PATCH_WHEN_HOT;
    }
    return chosen;
}

#ifdef __aarch64__
enum {
    HAS_BTI = 1 << 17, /* in AT_HWCAP2 */
    NOTE_TAG_CONTROL = 0x409,
    TAG_FAULTS_ARE_LATE = 1 << 2, /* PR_MTE_TCF_ASYNC */
};

static bool checks_landings(const struct thread *thread)
{
    return process_auxv_value(thread->process, AT_HWCAP2) & HAS_BTI;
}

static bool checks_tags_late(const struct thread *thread)
{
    uint64_t control;
    size_t size = sizeof control;
    return ptrace_get_regset(lwp(thread), NOTE_TAG_CONTROL, &control, &size) && (control & TAG_FAULTS_ARE_LATE);
}
#else
static bool checks_landings(const struct thread *thread)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *line =
        proc_read(lwp(thread), "status", &text) ? strstr(buffer_string(&text), "Thread_features:") : NULL;
    return line && memmem(line, strcspn(line, "\n"), "ibt", 3);
}

static bool checks_tags_late(const struct thread *thread)
{
    (void)thread;
    return false;
}
#endif

static bool is_shared(const struct process *process, const struct cover *cover)
{
    const struct trap_table *table = traps_of(process);
    for (uint64_t address = cover->address; address < cover->address + cover->size; address++) {
        const struct trap *other = trap_table_find(table, address);
        if (other && address != cover->address + cover->lead && (other->inserted || trap_is_used(other)))
            return true;
    }
    for (size_t i = 0; i < table->patches->list.count; i++) {
        const struct patch *other = table->patches->list.items[i];
        if (other->is_in && (range_holds(cover_range(&other->cover), cover->address) ||
                             range_holds(cover_range(cover), other->cover.address)))
            return true;
    }
    for (const struct hardware_point *point = process->points; point < process->points + process->point_count; point++)
        if (range_holds(cover_range(cover), point->address))
            return true;
    return false;
}

/* A watchpoint would fire in the middle of a moved call, which then begins again; after a lead, it would seem ours. */
static const char *find_obstacle(struct thread *thread, const struct patch *patch, bool may_call)
{
    struct process *process = thread->process;
    struct proc_status status;
    if (!patch_pad_is_in_memory(traps_of(process), patch))
        return "the program has taken the memory that held its code";
    if (is_shared(process, &patch->cover))
        return "another breakpoint is in the bytes that a jump would replace";
    if ((patch->pad.makes_call || patch->cover.lead > 0) && process->point_count > 0)
        return "its instructions cannot be moved while a hardware point is set";
    if (patch->pad.cpu->is_landing_pad(&patch->cover) && checks_landings(thread))
        return "the CPU checks that indirect branches land on its instruction";
    if (checks_tags_late(thread))
        return "a load with a wrong memory tag would fault later, in the program";
    if (!proc_read_status(lwp(thread), &status))
        return "the thread's status cannot be read";
    if (patch->pad.makes_call && thread_has_shadow_stack(thread))
        return "a call cannot be moved under a shadow stack";
    if (!faults_note(&traps_of(process)->patches->faults, thread, &status, may_call))
        return "the program's signal handlers cannot be read";
    return NULL;
}

/* Borrows the conditions of the breakpoint and the tracepoints there. False if one of them wants every hit. */
static bool gather_conditions(const struct process *process, const struct trap *trap, bytecode_list *conditions)
{
    const struct experiment *experiment = trap->for_tracing ? experiment_in(process) : NULL;
    bool is_whole = !trap->for_client || trap->script.conditions.count > 0;
    for (size_t i = 0; is_whole && i < trap->script.conditions.count; i++)
        is_whole = ARRAY_ADD(conditions, trap->script.conditions.items[i]);
    for (size_t i = 0; is_whole && experiment && i < experiment->tracepoints.count; i++) {
        const struct tracepoint *tracepoint = &experiment->tracepoints.items[i];
        if (tracepoint->address == trap->address && tracepoint->is_enabled)
            is_whole = tracepoint->condition.size > 0 && ARRAY_ADD(conditions, tracepoint->condition);
    }
    if (!is_whole)
        conditions->count = 0;
    return conditions->count > 0;
}

static struct patch *find_or_build(struct thread *thread, uint64_t address, const bytecode_list *conditions,
                                   bool may_call)
{
    struct trap_table *table = traps_of(thread->process);
    if (!table->patches && !(table->patches = calloc(1, sizeof *table->patches)))
        return NULL;
    table->patches->target = thread->process->target;
    struct patch *patch = patch_find(table, address, conditions);
    return patch || !may_call ? patch : patch_build(thread, address, conditions);
}

static void promote(struct thread *thread, struct trap *trap, bool may_call)
{
    struct trap_table *table = traps_of(thread->process);
    if (!trap || !trap->inserted || !trap_is_used(trap) || trap->steppers > 0 || thread->state != THREAD_STOPPED)
        return;
    bytecode_list conditions = {0};
    bool is_wanted = gather_conditions(thread->process, trap, &conditions) || eagerness() == PATCH_ALWAYS;
    struct patch *patch = is_wanted && trap_is_in_memory(table, trap)
                              ? find_or_build(thread, trap->address, &conditions, may_call)
                              : NULL;
    free(conditions.items);
    if (!patch || !patch_has_pad(patch) || patch->is_in)
        return;
    patch->obstacle = find_obstacle(thread, patch, may_call);
    if (!patch->obstacle && !patch_install(table, patch))
        patch->obstacle = "its code cannot be written";
}

/* gdb steps a thread over a breakpoint at the program's entry point, which is where our calls are made too. */
static bool may_make_calls(const struct thread *thread)
{
    const struct traced_thread *own = traced(thread);
    for (const struct thread *other = thread->process->threads; other; other = other->next)
        if (other->state != THREAD_STOPPED && other->intent.kind == INTENT_STEP)
            return false;
    return (own->at == TRACEE_SIGNAL || own->at == TRACEE_INTERRUPTED) && own->restart.phase == RESTART_NONE;
}

static void promote_all(struct thread *thread)
{
    size_t position = 0;
    for (struct trap *trap; (trap = map_next(&traps_of(thread->process)->traps, &position));)
        promote(thread, trap, may_make_calls(thread));
}

/* gdb has put back the breakpoints that it took out at the last stop, and while nothing runs a patch is one write. */
static void promote_again(struct thread *thread)
{
    struct trap_table *table = traps_of(thread->process);
    for (size_t i = 0; table->patches && i < table->patches->list.count; i++) {
        const struct patch *patch = table->patches->list.items[i];
        if (patch_has_pad(patch) && !patch->is_in)
            promote(thread, trap_table_find(table, patch->address), false);
    }
    if (table->patches && may_make_calls(thread))
        patches_drop_outdated(thread, 0);
}

void promotion_consider(struct thread *thread)
{
    struct process *process = thread->process;
    struct trap_table *table = traps_of(process);
    const struct step_over *step_over = &traced(thread)->step_over;
    if (eagerness() == PATCH_NEVER || process->phase != PROCESS_DEBUGGED || !patch_cpu_of(process) ||
        table->users > 1 || table->vforks > 0 || pages_are_watched(process))
        return;
    if (process_is_still(process) && TAKE(table->has_new_traps, false))
        (eagerness() == PATCH_ALWAYS ? promote_all : promote_again)(thread);
    struct trap *trap = step_over->stage == STEP_OVER_OWED ? trap_table_find(table, step_over->at.address) : NULL;
    if (trap && traced(thread)->at == TRACEE_SIGNAL && (++trap->passes >= HOT_PASSES || eagerness() == PATCH_ALWAYS)) {
        trap->passes = 0;
        promote(thread, trap, may_make_calls(thread));
    }
}

void patching_describe(const struct process *process, struct buffer *out)
{
    const struct patches *patches = traps_of(process)->patches;
    for (size_t i = 0; patches && i < patches->list.count; i++) {
        const struct patch *patch = patches->list.items[i];
        buffer_printf(out, "0x%" PRIx64 ": ", patch->address);
        if (patch->obstacle)
            buffer_printf(out, "by the server, because %s\n", patch->obstacle);
        else
            buffer_printf(out, "in the program, at 0x%" PRIx64 "\n", patch->pad.address);
    }
}
