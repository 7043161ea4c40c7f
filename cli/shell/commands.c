#include "cli/shell/session.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/output/output.h"
#include "cli/shell/values.h"
#include "unwind/elf/build_id.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

enum {
    MEMORY_DEFAULT_SIZE = 64,
    MEMORY_ROW_SIZE = 16,
    LIST_LINES = 10,
    INDENT = 2,
};

/* `word` may be NULL, which leaves the value as it is. */
static bool parse_optional(const char *word, const char *what, uint64_t *value)
{
    return !word || text_parse_number(word + (word[0] == '#'), 10, value) || complain("'%s' is not %s", word, what);
}

static bool run_threads(struct shell *shell, char **arguments)
{
    (void)arguments;
    const struct trace *trace = &shell->trace;
    struct buffer *out = &shell->printer.text;
    for (size_t i = 0; i < trace->stacks.count && printer_drain(&shell->printer); i++) {
        const struct trace_stack *stack = &trace->stacks.items[i];
        const struct thread_snapshot *thread = stack->thread;
        AUTO_BUFFER struct buffer name = {0};
        text_escape_terminal(&name, thread->name);
        buffer_printf(out, "%c %-8" PRIu64 " %-16s ", i == shell->stack ? '*' : ' ', thread->tid, buffer_string(&name));
        const struct trace_site *site = stack->frame_count ? trace_frames(trace, stack)->site : NULL;
        const char *function = site ? site->place->levels[0].function : "no frames";
        if (function)
            print_styled(&shell->printer, out, STYLE_FUNCTION, function);
        else
            print_hex(out, site->pc, 1);
        if (*thread->signal) {
            print_spaces(out, INDENT);
            print_styled(&shell->printer, out, STYLE_ALARM, thread->signal);
        }
        buffer_add_char(out, '\n');
    }
    return true;
}

static bool run_thread(struct shell *shell, char **arguments)
{
    const struct trace *trace = &shell->trace;
    uint64_t tid = shell_stack(shell)->thread->tid;
    const char *name =
        arguments[0] && !text_parse_number(arguments[0] + (arguments[0][0] == '#'), 10, &tid) ? arguments[0] : NULL;
    size_t index = 0;
    for (; index < trace->stacks.count; index++) {
        const struct thread_snapshot *thread = trace->stacks.items[index].thread;
        if (name ? thread_name_matches(thread->name, name) : thread->tid == tid)
            break;
    }
    if (index == trace->stacks.count)
        return complain("there is no thread %s; 'threads' lists them", arguments[0]);
    tid = trace->stacks.items[index].thread->tid;
    shell->frame = index == shell->stack ? shell->frame : 0;
    shell->stack = index;
    shell->chosen_tid = tid;
    output_thread_heading(&shell->printer, trace, shell_stack(shell));
    shell_show_frame(shell);
    return true;
}

static bool show_all_stacks(struct shell *shell)
{
    struct trace *trace = &shell->trace;
    bool ok = !trace->options->group || trace_group(trace);
    if (ok)
        output_text(&shell->printer, trace);
    for (size_t i = 0; i < trace->stacks.count; i++) {
        trace->stacks.items[i].next_alike = NULL;
        trace->stacks.items[i].is_repeat = false;
    }
    return ok;
}

static bool run_bt(struct shell *shell, char **arguments)
{
    if (arguments[0] && strcasecmp(arguments[0], "all") == 0)
        return show_all_stacks(shell);
    struct trace_stack stack = *shell_stack(shell);
    uint64_t limit = 0;
    if (!parse_optional(arguments[0], "'all' or a number of frames", &limit))
        return false;
    if (limit && limit < stack.frame_count)
        stack = (struct trace_stack){stack.thread, stack.first_frame, (size_t)limit, .end = UNSPOOL_END_FRAME_LIMIT};
    struct trace alone = shell->trace;
    alone.stacks.items = &stack;
    alone.stacks.count = 1;
    output_text(&shell->printer, &alone);
    return true;
}

static bool select_frame(struct shell *shell, uint64_t number)
{
    size_t count = shell_stack(shell)->frame_count;
    if (number >= count)
        return complain("there is no frame #%" PRIu64 "; this thread has %zu", number, count);
    shell->frame = (size_t)number;
    shell_show_frame(shell);
    return true;
}

static bool run_frame(struct shell *shell, char **arguments)
{
    uint64_t number = shell->frame;
    return parse_optional(arguments[0], "a frame number", &number) && select_frame(shell, number);
}

static bool run_up(struct shell *shell, char **arguments)
{
    size_t count = shell_stack(shell)->frame_count;
    uint64_t steps = 1;
    if (!parse_optional(arguments[0], "a number of frames", &steps))
        return false;
    if (shell->frame + 1 >= count)
        return complain("this is the outermost frame");
    return select_frame(shell, shell->frame + MIN(steps, count - 1 - shell->frame));
}

static bool run_down(struct shell *shell, char **arguments)
{
    uint64_t steps = 1;
    if (!parse_optional(arguments[0], "a number of frames", &steps))
        return false;
    if (shell->frame == 0)
        return complain("this is the innermost frame");
    return select_frame(shell, shell->frame - MIN(steps, shell->frame));
}

static bool run_registers(struct shell *shell, char **arguments)
{
    const struct unspool_walker *walker = shell_walk_to_frame(shell);
    if (!walker)
        return false;
    struct unspool_registers registers = *unspool_walk_registers(walker);
    uint64_t chosen = 0;
    for (; *arguments; arguments++) {
        int number = shell_known_register(shell, &registers, *arguments);
        if (number < 0)
            return false;
        chosen |= BIT(number);
    }
    registers.known = chosen ? chosen : registers.known;
    output_registers(&shell->printer, unspool_space_arch(target_space(shell->target)), &registers, INDENT);
    return true;
}

static void show_memory_row(struct shell *shell, uint64_t address, const uint8_t *bytes, size_t count)
{
    struct buffer *out = &shell->printer.text;
    print_spaces(out, INDENT);
    print_style(&shell->printer, out, STYLE_ADDRESS);
    print_hex(out, address, 2U * unspool_space_arch(target_space(shell->target))->address_size);
    print_style(&shell->printer, out, STYLE_PLAIN);
    buffer_add_char(out, ' ');
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, " %02x", bytes[i]);
    print_spaces(out, 3 * (MEMORY_ROW_SIZE - count) + INDENT);
    for (size_t i = 0; i < count; i++)
        buffer_add_char(out, (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.'));
    buffer_add_char(out, '\n');
}

static bool run_memory(struct shell *shell, char **arguments)
{
    uint64_t address, size = MEMORY_DEFAULT_SIZE;
    if (!arguments[0])
        return complain("usage: memory ADDRESS [SIZE]");
    if (!shell_parse_address(shell, arguments[0], &address) || !parse_optional(arguments[1], "a size", &size))
        return false;
    for (uint64_t done = 0; done < size && printer_drain(&shell->printer); done += MEMORY_ROW_SIZE) {
        uint8_t bytes[MEMORY_ROW_SIZE];
        size_t wanted = (size_t)MIN(size - done, MEMORY_ROW_SIZE);
        size_t count = process_read(shell->target->processes, address + done, bytes, wanted);
        if (count)
            show_memory_row(shell, address + done, bytes, count);
        if (count < wanted) {
            printer_flush(&shell->printer);
            return complain("cannot read memory at 0x%" PRIx64, address + done + count);
        }
    }
    return true;
}

static bool run_explain(struct shell *shell, char **arguments)
{
    struct unspool_walker *walker = run_frame(shell, arguments) ? shell_walk_to_frame(shell) : NULL;
    if (!walker)
        return false;
    AUTO_FREE char *text = trace_explain(walker);
    if (text && !shell->trace.options->explain)
        output_paragraph(&shell->printer, text, 4 * (size_t)INDENT);
    return text || complain("out of memory");
}

static bool run_modules(struct shell *shell, char **arguments)
{
    (void)arguments;
    struct buffer *out = &shell->printer.text;
    int digits = 2 * unspool_space_arch(target_space(shell->target))->address_size;
    struct unspool_module *module;
    for (size_t i = 0;
         (module = unspool_space_module(target_space(shell->target), i)) && printer_drain(&shell->printer); i++) {
        struct unspool_module_info info;
        unspool_module_describe(module, &info);
        AUTO_BUFFER struct buffer id = {0};
        build_id_add_hex(&id, (struct span){info.build_id, info.build_id_size});
        buffer_printf(out, "  0x%0*" PRIx64 "-0x%0*" PRIx64 "  %-40s  ", digits, info.start, digits, info.end,
                      id.size ? id.data : "no build id");
        print_styled(&shell->printer, out, STYLE_FILE, info.path ? info.path : "");
        buffer_add_char(out, '\n');
    }
    return true;
}

static bool run_list(struct shell *shell, char **arguments)
{
    const struct trace_stack *stack = shell_stack(shell);
    const struct unspool_level *level =
        stack->frame_count ? trace_frames(&shell->trace, stack)[shell->frame].site->place->levels : NULL;
    if (!level || !level->file || !level->line)
        return complain("frame #%zu has no line information", shell->frame);
    uint64_t centre = level->line;
    if (!parse_optional(arguments[0], "a line number", &centre))
        return false;
    centre = MIN(centre, INT_MAX);
    bool goes_on = shell->next_line && !arguments[0];
    unsigned first = goes_on ? shell->next_line : centre > LIST_LINES / 2 ? (unsigned)centre - LIST_LINES / 2 : 1;
    shell->next_line = first + LIST_LINES;
    return output_source(&shell->printer, shell->trace.options, level, first, first + LIST_LINES - 1) ||
           complain("cannot read line %u of %s", first, level->file);
}

static bool run_continue(struct shell *shell, char **arguments)
{
    (void)arguments;
    struct target *target = shell->target;
    if (target->state == TARGET_GONE)
        return complain("there is no target any more");
    if (!target->ops->follow)
        return complain("this target cannot run");
    if (target->state == TARGET_RUNNING)
        return true;
    shell_forget_stop(shell);
    if (!report_failure(target, target->ops->follow->resume(target)))
        return false;
    if (target->state == TARGET_RUNNING)
        buffer_add_string(&shell->printer.text, "Running; 'interrupt' or Ctrl-C stops it.\n");
    return shell_report_state(shell);
}

static bool run_interrupt(struct shell *shell, char **arguments)
{
    (void)arguments;
    struct target *target = shell->target;
    if (target->state != TARGET_RUNNING)
        return target->state == TARGET_STOPPED || complain("there is no target that can be stopped");
    return report_failure(target, target->ops->follow->interrupt(target)) && shell_report_state(shell);
}

static bool run_detach(struct shell *shell, char **arguments)
{
    (void)arguments;
    target_release(shell->target);
    buffer_add_string(&shell->printer.text, "Detached.\n");
    return shell->is_finished = true;
}

static bool run_quit(struct shell *shell, char **arguments)
{
    (void)arguments;
    return shell->is_finished = true;
}

static bool run_help(struct shell *shell, char **arguments)
{
    bool is_known = false;
    for (const struct shell_command *command = shell_commands; command->name; command++) {
        if (arguments[0] && strcasecmp(arguments[0], command->name) != 0)
            continue;
        buffer_printf(&shell->printer.text, "  %-10s %-15s %s\n", command->name, command->arguments, command->summary);
        is_known = true;
    }
    return is_known || complain("unknown command '%s'; 'help' lists them", arguments[0]);
}

const struct shell_command shell_commands[] = {
    {"threads", NULL, "", 0, true, run_threads, "list the threads"},
    {"thread", "t", "[TID|NAME]", 1, true, run_thread, "select a thread"},
    {"bt", "backtrace", "[all|COUNT]", 1, true, run_bt, "print its stack, or every thread's"},
    {"frame", "f", "[NUMBER]", 1, true, run_frame, "select a frame"},
    {"up", NULL, "[COUNT]", 1, true, run_up, "select its caller"},
    {"down", NULL, "[COUNT]", 1, true, run_down, "select what it called"},
    {"registers", NULL, "[NAME]...", 6, true, run_registers, "show the registers as recovered for the frame"},
    {"info", NULL, "args|locals", 1, true, shell_run_info, "show the frame's arguments or local variables"},
    {"print", "p", "EXPRESSION", SHELL_WORD_LIMIT - 2, true, shell_run_print, "show a variable, such as *list->next"},
    {"memory", "x", "ADDRESS [SIZE]", 2, true, run_memory, "show bytes at an address, symbol or register, as in sp+8"},
    {"explain", NULL, "[NUMBER]", 1, true, run_explain, "show how the frame's caller was found"},
    {"modules", NULL, "", 0, true, run_modules, "list the loaded files"},
    {"list", NULL, "[LINE]", 1, true, run_list, "show source around the frame; again for more"},
    {"continue", "run", "", 0, false, run_continue, "let the target run"},
    {"interrupt", NULL, "", 0, false, run_interrupt, "stop it again"},
    {"detach", NULL, "", 0, false, run_detach, "leave the target as it was found, and exit"},
    {"quit", "exit", "", 0, false, run_quit, "the same, but end a program that the shell started"},
    {"help", "?", "[COMMAND]", 1, false, run_help, "show this"},
    {0},
};
