#include "target/firmware/tasks.h"

#include "arch/arm/cortex_m.h"
#include "base/cleanup.h"
#include "target/firmware/handlers.h"
#include "target/firmware/process_stack.h"
#include "target/firmware/resume.h"
#include "target/firmware/rtos.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    CONTEXT_SIZE_LIMIT = 1024,
    SAVED_SP_REACH = 256, /* into a control block */
    FILL_CHECKED = 4,
    STACK_ROUNDING = 28,
    HEAP_HEADER_LIMIT = 16,
};

#define SET_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

static bool is_detailed(const struct firmware *firmware)
{
    return firmware->target->request->task_detail == TASKS_WHOLE;
}

static void become(struct thread *thread, const struct task *task)
{
    struct thread_snapshot *snapshot = thread->snapshot;
    struct thread_condition *condition = &snapshot->condition;
    thread_renumber(thread, task->address);
    SET_TEXT(snapshot->name, task->name);
    SET_TEXT(condition->state, task->state ? task->state : "");
    condition->is_task = true;
    condition->priority = task->priority;
    condition->stack_size = task->stack.end ? task->stack.end - task->stack.start : 0;
    condition->waits = (struct thread_wait){.address = task->wait.address, .owner = task->wait.owner};
    SET_TEXT(condition->waits.kind, task->wait.kind ? task->wait.kind : "");
    SET_TEXT(condition->waits.name, task->wait.name);
}

static void call_overflowed(struct thread_snapshot *thread, const char *evidence)
{
    struct thread_cause *cause = &thread->condition.cause;
    SET_TEXT(cause->kind, "stack-overflow");
    snprintf(cause->text, sizeof cause->text, "stack overflow: %s", evidence);
}

static void note_stack_use(struct thread_snapshot *thread, const struct task *task, uint64_t sp)
{
    uint64_t beyond = task->stack.start - sp;
    char evidence[80];
    if (task->stack.end && task->stack.end - sp <= thread->condition.stack_size + STACK_SIZE_LIMIT)
        thread->condition.stack_used = task->stack.end - sp;
    snprintf(evidence, sizeof evidence, "its stack pointer is %" PRIu64 " bytes past the end of its stack", beyond);
    if (task->stack.start && sp < task->stack.start && beyond <= STACK_SIZE_LIMIT)
        call_overflowed(thread, evidence);
}

/* The registers that a switch saves are on the stack too, unless the port keeps them in the control block. */
static void note_saved_use(struct thread_snapshot *thread, const struct task *task, const struct unspool_arch *arch)
{
    uint64_t sp = thread->registers.value[arch->sp];
    if (registers_has(&thread->registers, arch->sp))
        note_stack_use(thread, task, sp - task->saved_sp <= CONTEXT_SIZE_LIMIT ? task->saved_sp : sp);
}

/* A stub's own idea of a waiting task's registers comes from a table, so it serves only where the kernel's code does
 * not. */
void tasks_read_registers(struct firmware *firmware, struct thread_snapshot *thread)
{
    const struct task *task = rtos_find_task(firmware->rtos, thread->tid);
    if (!task)
        return;
    bool followed_pointers = TAKE(firmware->follows_pointers, true);
    struct unspool_registers registers;
    const char *why;
    if (rtos_saved_registers(firmware->rtos, task, &registers, &why))
        thread->registers = registers;
    else if (!thread->registers.known)
        snprintf(thread->note, sizeof thread->note, "its registers are not known: %s", why);
    firmware->follows_pointers = followed_pointers;
    note_saved_use(thread, task, firmware->arch);
}

/* The kernel's own idea changes before the stacks do, so the task is the one whose stack the trace ends in. */
static struct task *task_of_trace(const struct rtos *rtos, const struct survey *survey, struct task *said)
{
    struct task *owner = NULL;
    for (size_t i = survey->frames.count; i-- > survey_last_interrupted(survey) && !owner;)
        owner = rtos_task_of_stack(rtos, survey->frames.items[i].frame.sp);
    bool is_starting = said && said->stack.end && survey->end == UNSPOOL_END_OUTERMOST;
    return owner ? owner : is_starting ? NULL : said;
}

static bool is_saved(struct rtos *rtos, const struct task *task, const struct unspool_frame *interrupted)
{
    struct unspool_registers saved;
    const char *why;
    return rtos_saved_registers(rtos, task, &saved, &why) && saved.value[rtos->arch->pc] == interrupted->pc &&
           saved.value[rtos->arch->sp] == interrupted->sp;
}

/* ThreadX has no idle task, and waits in its context switch. What lies beneath that is no longer running, once it has
 * been saved. */
static bool end_if_idle(struct firmware *firmware, const struct survey *survey)
{
    size_t interrupted = survey_last_interrupted(survey);
    const struct survey_frame *last = survey_last(survey);
    const struct task *beneath = interrupted ? rtos_task_of_stack(firmware->rtos, last->frame.sp) : NULL;
    if (beneath && !is_saved(firmware->rtos, beneath, &survey->frames.items[interrupted].frame))
        return false;
    if (last && !last->exception && interrupted)
        last = &survey->frames.items[interrupted - 1];
    if (!last || last->exception != CORTEX_M_PENDSV)
        return false;
    bridges_remove(&firmware->bridges, last->frame.pc, last->frame.sp);
    return bridges_add(&firmware->bridges, &(struct bridge){.pc = last->frame.pc, .sp = last->frame.sp});
}

/* ThreadX gives up its running thread before it saves that thread's registers. Until the switch has written the new
 * stack pointer, the control block leads to those of an earlier one. */
static struct task *task_being_saved(struct firmware *firmware, const struct unspool_registers *registers)
{
    struct rtos *rtos = firmware->rtos;
    if (firmware->arch != &arch_cortex_m || !cortex_m_exception(registers))
        return NULL;
    AUTO_SURVEY struct survey survey = survey_stack(firmware, registers);
    size_t end = survey.frames.count;
    while (end > 0 && survey.frames.items[end - 1].exception != CORTEX_M_PENDSV)
        end--;
    if (end == 0)
        return NULL;
    struct pending_stores stores = resume_list_stores(rtos->space, &survey.frames.items[end - 1].registers);
    uint64_t word;
    for (size_t i = 0; i < stores.count; i++)
        for (struct task *task = rtos->tasks.items; task < rtos->tasks.items + rtos->tasks.count; task++)
            if (stores.addresses[i] - task->address < SAVED_SP_REACH &&
                rtos_read_word(rtos, stores.addresses[i], &word) && word == task->saved_sp)
                return task;
    return NULL;
}

static void assign_core(struct firmware *firmware, struct thread *thread, unsigned core)
{
    struct rtos *rtos = firmware->rtos;
    struct unspool_registers *registers = &thread->snapshot->registers;
    struct task *said = rtos_find_task(rtos, thread->tid >= LOWEST_TASK_ID ? thread->tid : rtos_running(rtos, core));
    if (!said)
        said = task_being_saved(firmware, registers);
    if (said && said->stack.start)
        handlers_search_stack(firmware, registers, (struct range){said->stack.start, rtos_stack_limit(rtos, said)});
    AUTO_SURVEY struct survey survey = survey_stack(firmware, registers);
    uint64_t running;
    bool is_idle =
        !said && rtos_read_word(rtos, rtos_variable(rtos, 0), &running) && !running && end_if_idle(firmware, &survey);
    struct task *task = is_idle ? NULL : firmware->report && said ? said : task_of_trace(rtos, &survey, said);
    struct thread *twin = task ? target_find_thread(firmware->target, task->address) : NULL;
    if (twin && twin != thread && twin->snapshot->condition.is_task)
        task = NULL; /* another core has it */
    else if (twin && twin != thread)
        process_remove_thread(twin);
    if (!task) {
        thread_renumber(thread, thread->tid >= LOWEST_TASK_ID && said ? core + 1 : thread->tid);
        return;
    }
    become(thread, task);
    if (!task->state || strcmp(task->state, "ready") == 0)
        SET_TEXT(thread->snapshot->condition.state, "running");
    const struct unspool_frame *frame =
        survey.frames.count ? &survey.frames.items[survey_last_interrupted(&survey)].frame : NULL;
    if (frame && rtos_task_of_stack(rtos, survey_last(&survey)->frame.sp) == task)
        note_stack_use(thread->snapshot, task, frame->sp);
}

static bool runs_on_some_core(struct rtos *rtos, uint64_t task)
{
    for (unsigned core = 0; core < CORE_LIMIT; core++)
        if (rtos_running(rtos, core) == task)
            return true;
    return false;
}

/* A stub may serve only some of a chip's cores, and a task's saved registers are stale while it runs on another. */
static bool add_waiting(struct firmware *firmware, const struct task *task, bool has_other_cores)
{
    struct thread *thread = target_find_thread(firmware->target, task->address);
    if (thread && thread->snapshot->condition.is_task)
        return true;
    if (!thread && !process_add_snapshot(firmware->target->processes, task->address))
        return false;
    become(thread = target_find_thread(firmware->target, task->address), task);
    struct thread_snapshot *snapshot = thread->snapshot;
    if (has_other_cores && runs_on_some_core(firmware->rtos, task->address)) {
        SET_TEXT(snapshot->condition.state, "running");
        SET_TEXT(snapshot->note,
                 snapshot->registers.known ? "" : "it is running on a core whose registers are not known");
    } else if (firmware->report && snapshot->registers.value[firmware->arch->sp]) {
        note_saved_use(snapshot, task, firmware->arch);
    } else if (is_detailed(firmware) && request_selects_thread(firmware->target->request, task->address)) {
        tasks_read_registers(firmware, snapshot);
    }
    return true;
}

/* A kernel that fills stacks fills them all, so one that has none of it left was used to its end. */
static void note_peaks(struct firmware *firmware)
{
    const struct rtos *rtos = firmware->rtos;
    bool fills = false;
    for (unsigned pass = 0; pass < 2; pass++) {
        for (const struct task *task = rtos->tasks.items; task < rtos->tasks.items + rtos->tasks.count; task++) {
            struct thread_snapshot *thread = target_find_thread(firmware->target, task->address)->snapshot;
            uint64_t word;
            if (!task->stack.start || !rtos_read_word(rtos, task->stack.start, &word))
                continue;
            uint64_t untouched = rtos_untouched_stack(rtos, task);
            fills |= untouched >= FILL_CHECKED && untouched != UINT64_MAX;
            if (fills && task->stack.end && untouched != UINT64_MAX)
                thread->condition.stack_peak =
                    MAX(thread->condition.stack_size - untouched, thread->condition.stack_used);
            if (fills && untouched < FILL_CHECKED && strcmp(thread->condition.cause.kind, "stack-overflow") != 0)
                call_overflowed(thread, "the kernel's filling at the end of its stack is overwritten");
        }
    }
}

/* A port rounds a task's first SP down, and an allocator may have put a header between the stack and what follows it.
 */
static bool mark_stack_starts(struct firmware *firmware)
{
    const struct rtos *rtos = firmware->rtos;
    firmware->stack_starts.count = firmware->bridges.stack_count = 0;
    for (size_t i = 0; i < rtos->tasks.count; i++) {
        uint64_t limit = rtos_stack_limit(rtos, &rtos->tasks.items[i]);
        uint64_t slack = STACK_ROUNDING + (rtos->tasks.items[i].stack.end ? 0 : HEAP_HEADER_LIMIT);
        if (limit && !ARRAY_ADD(&firmware->stack_starts, (struct range){limit - slack, limit + 1}))
            return target_fail(firmware->target, "out of memory");
    }
    firmware->bridges.stack_starts = firmware->stack_starts.items;
    firmware->bridges.stack_count = firmware->stack_starts.count;
    return true;
}

static void report_problems(struct firmware *firmware)
{
    for (const char *line = buffer_string(&firmware->rtos->problems); *line; line = strchr(line, '\n') + 1)
        target_warn(firmware->target, "%s: %.*s", firmware->rtos->kernel->name, (int)strcspn(line, "\n"), line);
}

/* For a sample, the kernel's word on which task is running will do. */
static bool name_running(struct firmware *firmware)
{
    unsigned core = 0;
    for (struct thread *thread = firmware->target->processes->threads; thread; thread = thread->next) {
        struct task *task = rtos_add_task(firmware->rtos, rtos_running(firmware->rtos, core++));
        if (!mark_stack_starts(firmware))
            return false;
        if (task && task->stack.start)
            handlers_search_stack(firmware, &thread->snapshot->registers,
                                  (struct range){task->stack.start, rtos_stack_limit(firmware->rtos, task)});
        if (task && (task->address == thread->tid || !target_find_thread(firmware->target, task->address)))
            become(thread, task);
    }
    return true;
}

bool tasks_present(struct firmware *firmware)
{
    struct rtos *rtos = firmware->rtos;
    struct process *process = firmware->target->processes;
    if (firmware->target->request->task_detail == TASKS_RUNNING)
        return name_running(firmware);
    for (const struct thread *thread = process->threads; thread; thread = thread->next)
        rtos_add_task(rtos, thread->tid >= LOWEST_TASK_ID ? thread->tid : 0);
    rtos_list(rtos);
    if (is_detailed(firmware))
        rtos_examine(rtos);
    report_problems(firmware);
    if (rtos->tasks.count == 0)
        return true;
    if (!mark_stack_starts(firmware))
        return false;
    for (struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread == process->threads || thread->tid < LOWEST_TASK_ID)
            assign_core(firmware, thread,
                        thread->tid < LOWEST_TASK_ID && process->threads->next ? (unsigned)thread->tid - 1 : 0);
    bool has_other_cores = rtos_running(rtos, 1);
    for (size_t i = 0; i < rtos->tasks.count; i++)
        if (!add_waiting(firmware, &rtos->tasks.items[i], has_other_cores))
            return false;
    if (is_detailed(firmware))
        note_peaks(firmware);
    return true;
}
