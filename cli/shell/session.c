#include "cli/shell/session.h"

#include "cli/diagnostic.h"
#include "cli/interrupt.h"
#include "cli/output/output.h"
#include "cli/values.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    WAIT_SLICE_MS = 200, /* bounds the wait after a Ctrl-C that comes just before it */
};

void shell_forget_stop(struct shell *shell)
{
    trace_free(&shell->trace);
    shell->has_trace = false;
}

void shell_show_frame(struct shell *shell)
{
    shell->next_line = 0;
    if (shell->frame < shell_stack(shell)->frame_count)
        output_frame(&shell->printer, &shell->trace, shell_stack(shell), shell->frame);
}

static bool take_trace(struct shell *shell)
{
    struct trace *trace = &shell->trace;
    shell_forget_stop(shell);
    if (!trace_walk(trace) || (shell->target->request->needs_values && !trace_read_values(trace)) || !trace_name(trace))
        return false;
    if (!trace->stacks.count)
        return complain("the target has no threads");
    shell->stack = shell->frame = 0;
    for (size_t i = 0; i < trace->stacks.count && !*trace->stacks.items->thread->signal; i++)
        if (trace->stacks.items[i].thread->tid == shell->chosen_tid)
            shell->stack = i;
    return shell->has_trace = true;
}

bool shell_report_state(struct shell *shell)
{
    const struct target *target = shell->target;
    struct buffer *out = &shell->printer.text;
    if (target->state == TARGET_GONE && target->exit_status >= 0)
        buffer_printf(out, "The program ended with status %d.\n", target->exit_status);
    else if (target->state == TARGET_GONE)
        buffer_add_string(out, "The target has gone.\n");
    if (target->state != TARGET_STOPPED)
        return true;
    if (!take_trace(shell))
        return false;
    output_thread_heading(&shell->printer, &shell->trace, shell_stack(shell));
    shell_show_frame(shell);
    return true;
}

static bool await_stop(struct shell *shell)
{
    struct target *target = shell->target;
    printer_flush(&shell->printer);
    while (target->state == TARGET_RUNNING) {
        bool is_asked = interrupt_is_pending();
        interrupt_clear();
        if (!(is_asked ? report_failure(target, target->ops->follow->interrupt(target))
                       : report_failure(target, target->ops->follow->wait(target, WAIT_SLICE_MS))))
            return false;
    }
    interrupt_clear();
    return shell_report_state(shell);
}

/* Makes sure of a stopped target and its trace. It waits for a target that can stop by itself; Ctrl-C then stops it. */
static bool require_stop(struct shell *shell)
{
    struct target *target = shell->target;
    if (target->state == TARGET_RUNNING && !target->ops->follow->wait)
        return complain("the target is running; 'interrupt' stops it");
    if (target->state == TARGET_RUNNING && !await_stop(shell))
        return false;
    if (target->state == TARGET_GONE)
        return complain("there is no target any more");
    return shell->has_trace || take_trace(shell);
}

struct unspool_walker *shell_walk_to_frame(struct shell *shell)
{
    struct unspool_walker *walker = trace_walker();
    if (!walker)
        return NULL;
    unspool_walk_begin(walker, target_space(shell->target), &shell_stack(shell)->thread->registers,
                       &shell->target->request->walk);
    struct unspool_frame frame;
    for (size_t number = 0; number <= shell->frame; number++) {
        if (!unspool_walk_step(walker, &frame)) {
            complain("this thread has no frame #%zu", shell->frame);
            return NULL;
        }
    }
    return walker;
}

/* A name, an alias, or the start of just one name. */
static const struct shell_command *command_named(const char *word)
{
    const struct shell_command *begun = NULL;
    size_t begun_count = 0;
    for (const struct shell_command *command = shell_commands; command->name; command++) {
        if (strcasecmp(word, command->name) == 0 || (command->alias && strcasecmp(word, command->alias) == 0))
            return command;
        if (strncasecmp(word, command->name, strlen(word)) == 0) {
            begun = command;
            begun_count++;
        }
    }
    if (begun_count != 1)
        complain("%s command '%s'; 'help' lists them", begun_count ? "ambiguous" : "unknown", word);
    return begun_count == 1 ? begun : NULL;
}

/* An argument may be a frame's number as `bt` prints it. */
static bool starts_comment(const char *word, size_t position)
{
    return word[0] == '#' && (position == 0 || !isdigit((unsigned char)word[1]));
}

bool shell_execute(struct shell *shell, char *line)
{
    char *words[SHELL_WORD_LIMIT + 1] = {0};
    size_t count = 0;
    for (char *word;
         count < SHELL_WORD_LIMIT && (word = strtok_r(line, " \t\n", &line)) && !starts_comment(word, count);)
        words[count++] = word;
    if (!count)
        return true;
    const struct shell_command *command = command_named(words[0]);
    if (!command)
        return false;
    if (count - 1 > command->argument_limit)
        return complain("usage: %s %s", command->name, command->arguments);
    return (!command->needs_stop || require_stop(shell)) && command->run(shell, words + 1);
}
