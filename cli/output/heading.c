/* The lines above a stack: its threads, their signal, what they are doing and their note. */
#include "cli/output/output.h"

#include "base/text.h"
#include "cli/output/shorten.h"
#include "target/waits/deadlocks.h"
#include "target/waits/text.h"

#include <inttypes.h>
#include <string.h>

enum {
    NOTE_INDENT = 2,
};

static void put_task(struct buffer *out, const struct thread_condition *task)
{
    buffer_add_string(out, "  ");
    text_escape_terminal(out, task->state);
    buffer_printf(out, "%spriority %" PRId32, *task->state ? ", " : "", task->priority);
    if (task->stack_used)
        buffer_printf(out, ", %" PRIu64 " of", task->stack_used);
    if (task->stack_size)
        buffer_printf(out, "%s %" PRIu64 " bytes of stack", task->stack_used ? "" : ",", task->stack_size);
    if (task->stack_peak)
        buffer_printf(out, " (%" PRIu64 " at most)", task->stack_peak);
    buffer_add_char(out, '\n');
}

void output_deadlocks(struct printer *printer, const struct trace *trace)
{
    AUTO_DEADLOCKS deadlock_list found = process_deadlocks(trace->target->processes);
    for (size_t i = 0; i < found.count; i++) {
        print_styled(printer, &printer->text, STYLE_ALARM, "Deadlock:");
        wait_put_deadlock(&printer->text, found.items[i]);
        buffer_add_char(&printer->text, '\n');
    }
}

/* Writes `1-3 "worker", 7 "io"`, with each name after the threads that share it. */
static void put_thread_list(struct buffer *out, const struct trace_stack *stack)
{
    while (stack) {
        const struct thread_snapshot *first = stack->thread;
        uint64_t last = first->tid;
        while ((stack = stack->next_alike) && stack->thread->tid == last + 1 &&
               strcmp(stack->thread->name, first->name) == 0)
            last++;
        wait_put_id(out, first);
        if (last != first->tid)
            buffer_printf(out, "-%" PRIu64, last);
        if (!stack || strcmp(stack->thread->name, first->name) != 0)
            wait_put_name(out, first->name);
        if (stack)
            buffer_add_string(out, ", ");
    }
}

static pid_t pid_of(const struct trace_stack *stack)
{
    return stack->trace->target->processes->pid;
}

/* Writes ` in processes 1-3, 7`, unless the threads' ids have said as much. */
static void put_process_list(struct buffer *out, const struct trace_stack *stack)
{
    const struct trace_stack *last_stack = stack;
    bool are_leaders = true;
    for (const struct trace_stack *each = stack; each; each = each->next_alike) {
        are_leaders &= each->thread->tid == (uint64_t)pid_of(each);
        last_stack = each;
    }
    if (are_leaders)
        return;
    buffer_add_string(out, last_stack->trace == stack->trace ? " in process " : " in processes ");
    while (stack) {
        pid_t first = pid_of(stack), last = first;
        while ((stack = stack->next_alike) && (pid_of(stack) == last || pid_of(stack) == last + 1))
            last = pid_of(stack);
        buffer_printf(out, first == last ? "%d" : "%d-%d", first, last);
        buffer_add_string(out, stack ? ", " : "");
    }
}

void output_process_heading(struct printer *printer, const struct trace *trace)
{
    AUTO_BUFFER struct buffer line = {0};
    const struct buffer *command = &trace->command;
    buffer_printf(&line, "Process %d:", trace->target->processes->pid);
    for (size_t at = 0; at < command->size; at += strlen(command->data + at) + 1) {
        buffer_add_char(&line, ' ');
        text_escape_terminal(&line, command->data + at);
    }
    size_t width = output_width(printer, trace->options);
    print_style(printer, &printer->text, STYLE_HEADING);
    shorten_text(&printer->text, buffer_string(&line), width ? width : SIZE_MAX);
    print_style(printer, &printer->text, STYLE_PLAIN);
    buffer_add_char(&printer->text, '\n');
    printer->text.failed |= line.failed;
}

void output_thread_heading(struct printer *printer, const struct trace *trace, const struct trace_stack *stack)
{
    const struct thread_snapshot *thread = stack->thread;
    struct buffer *out = &printer->text;
    size_t count = 0;
    for (const struct trace_stack *member = stack; member; member = member->next_alike)
        count++;

    print_style(printer, out, STYLE_HEADING);
    if (count == 1)
        buffer_add_string(out, "Thread ");
    else
        buffer_printf(out, "%zu threads: ", count);
    put_thread_list(out, stack);
    if (trace->options->group && options_name_several_processes(trace->options))
        put_process_list(out, stack);
    if (*thread->signal) {
        print_style(printer, out, STYLE_ALARM);
        buffer_add_string(out, " (");
        text_escape_terminal(out, thread->signal);
        if (thread->has_fault_address)
            buffer_printf(out, " at 0x%" PRIx64, thread->fault_address);
        buffer_add_char(out, ')');
    }
    print_style(printer, out, STYLE_PLAIN);
    buffer_add_char(out, '\n');
    const struct thread_condition *condition = &thread->condition;
    if (condition->is_task)
        put_task(out, condition);
    struct thread_condition shared = trace_shared_condition(stack);
    if (!strstr(thread->note, condition->cause.text))
        output_paragraph(printer, condition->cause.text, NOTE_INDENT);
    if (*condition->waits.kind || !*thread->signal)
        wait_put_line(out, trace->target, &shared);
    output_paragraph(printer, thread->note, NOTE_INDENT);
}
