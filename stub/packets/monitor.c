/* The commands behind gdb's `monitor` and lldb's `process plugin packet monitor`. */
#include "base/build_size.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "rsp/fields.h"
#include "stub/connection.h"
#include "stub/log.h"
#include "stub/packets/monitor_values.h"
#include "target/cause.h"
#include "target/debug/patching/patching.h"
#include "target/space.h"
#include "target/waits/deadlocks.h"
#include "target/waits/text.h"
#include "target/waits/waits.h"
#include "unwind/walk/damage_text.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

enum {
    PRINTED_FRAME_LIMIT = 100000, /* for one command, in all threads together */
    NAME_COLUMN = 32,
};

#ifdef HAVE_LIBDWARF
#define READS_VALUES true
#else
#define READS_VALUES false
#endif

static const char blanks[] = " \t\r\n";

/* One command being run. It returns false after writing why it failed. */
struct console {
    struct request *request;
    const char *argument;
    struct buffer text;
    size_t frames_left;
    struct frame_values values;
};

static bool refuse(struct console *console, const char *message)
{
    buffer_printf(&console->text, "%s\n", message);
    return false;
}

static void print_place(struct buffer *out, struct unspool_space *space, const struct unspool_frame *frame)
{
    size_t start = out->size;
    struct unspool_symbol symbol;
    if (unspool_space_symbol(space, frame->lookup_pc, &symbol) == UNSPOOL_OK) {
        AUTO_FREE char *readable = unspool_demangle(symbol.name);
        text_escape_terminal(out, readable ? readable : symbol.name);
        buffer_printf(out, "+0x%" PRIx64, frame->pc - symbol.start);
    } else {
        buffer_add_string(out, frame->is_trampoline ? "<signal trampoline>" : "??");
    }
    buffer_printf(out, "%*s", (int)(NAME_COLUMN - MIN(out->size - start, (size_t)NAME_COLUMN)) + 2, "");
    struct unspool_module *module = unspool_space_module_at(space, frame->lookup_pc);
    if (!module)
        return;
    struct unspool_module_info info;
    unspool_module_describe(module, &info);
    text_escape_terminal(out, basename(info.path));
    buffer_printf(out, "+0x%" PRIx64 "  ", frame->pc - info.load_bias);
}

static void print_heading(struct buffer *out, const struct thread_snapshot *thread)
{
    buffer_printf(out, "%sThread %" PRIu64 " \"", out->size ? "\n" : "", thread->tid);
    text_escape_terminal(out, thread->name);
    buffer_add_char(out, '"');
    if (thread->has_fault_address)
        buffer_printf(out, " (%s at 0x%" PRIx64 ")", thread->signal, thread->fault_address);
    else if (thread->signal[0])
        buffer_printf(out, " (%s)", thread->signal);
    buffer_add_char(out, '\n');
}

static void print_frames(struct console *console, struct unspool_walker *walker, const struct process *process,
                         size_t *count)
{
    struct buffer *out = &console->text;
    for (struct unspool_frame frame; unspool_walk_step(walker, &frame); ++*count) {
        buffer_printf(out, "  #%-2zu 0x%0*" PRIx64 "  ", *count, process->cpu.arch->address_size * 2, frame.pc);
        print_place(out, process->space, &frame);
        buffer_printf(out, "%s\n", unspool_method_name(frame.method));
        if (READS_VALUES)
            frame_values_print(&console->values, *count, out);
        uint64_t left = IS_SMALL_BUILD ? 0 : unspool_walk_tail_call(walker);
        if (left) {
            buffer_printf(out, "      %-*s  ", process->cpu.arch->address_size * 2 + 2, "(tail call)");
            print_place(out, process->space, &(struct unspool_frame){.pc = left, .lookup_pc = left});
            buffer_add_char(out, '\n');
        }
    }
}

static void print_sentence(struct buffer *out, const char *sentence)
{
    if (!*sentence)
        return;
    buffer_add_string(out, "  ");
    text_escape_terminal(out, sentence);
    buffer_add_char(out, '\n');
}

static void print_thread(struct console *console, struct unspool_walker *walker, struct thread *thread)
{
    struct buffer *out = &console->text;
    struct thread_snapshot snapshot;
    thread_describe(thread, &snapshot);
    if (!IS_SMALL_BUILD)
        snapshot_find_cause(&snapshot, thread->process);
    print_heading(out, &snapshot);
    print_sentence(out, snapshot.condition.cause.text);
    if (!IS_SMALL_BUILD)
        wait_put_line(out, thread->process->target, &snapshot.condition);
    print_sentence(out, snapshot.note);
    if (thread->state != THREAD_STOPPED) {
        buffer_add_string(out, "  end: the thread is not stopped\n");
        return;
    }
    struct frame_values *values = &console->values;
    if (READS_VALUES && (values->wants_arguments || values->wants_locals) &&
        frame_values_read(values, thread, &snapshot.registers) != STATUS_OK)
        print_sentence(out, "some values are missing: out of memory");
    unspool_walk_begin(walker, thread->process->space, &snapshot.registers,
                       &(struct unspool_walk_options){.max_frames = MAX(console->frames_left, 1U)});
    size_t count = 0;
    print_frames(console, walker, thread->process, &count);
    if (READS_VALUES)
        frame_values_free(values);
    const char *detail;
    enum unspool_end end = unspool_walk_end(walker, &detail);
    buffer_printf(out, "  end: %s", end == UNSPOOL_END_OUTERMOST ? "outermost frame" : unspool_end_name(end));
    if (detail && end != UNSPOOL_END_OUTERMOST) {
        buffer_add_string(out, ": ");
        text_escape_terminal(out, detail);
    }
    buffer_add_char(out, '\n');
    struct unspool_damage damage;
    if (!IS_SMALL_BUILD && unspool_walk_recover(walker, &damage)) {
        buffer_printf(out, "  " DAMAGE_FORMAT "\n", DAMAGE_ARGUMENTS(damage));
        print_frames(console, walker, thread->process, &count);
    }
    console->frames_left -= MIN(count, console->frames_left);
}

/* A live process's threads have no snapshots, so they are lent some. */
static void lend_snapshots(struct thread *first, bool all)
{
    for (struct thread *thread = NULL; (thread = process_next_thread(first->process, thread));) {
        struct thread_snapshot *snapshot = all || thread == first ? malloc(sizeof *snapshot) : NULL;
        if (snapshot)
            thread_describe(thread, snapshot);
        thread->snapshot = snapshot;
    }
}

static void find_waits(struct console *console, struct process *process)
{
    process_read_waits(process, process->target->ops->start ? process_live_tid(process) : 0);
    AUTO_DEADLOCKS deadlock_list found = process_deadlocks(process);
    for (size_t i = 0; i < found.count; i++) {
        buffer_add_string(&console->text, "Deadlock:");
        wait_put_deadlock(&console->text, found.items[i]);
    }
}

static void print_threads(struct console *console, struct unspool_walker *walker, struct thread *first, bool all)
{
    struct process *process = first->process;
    bool is_live = !first->snapshot && !IS_SMALL_BUILD;
    if (is_live)
        lend_snapshots(first, all);
    if (!IS_SMALL_BUILD)
        find_waits(console, process);
    print_thread(console, walker, first);
    for (struct thread *thread = NULL; all && (thread = process_next_thread(process, thread));)
        if (thread != first)
            print_thread(console, walker, thread);
    for (struct thread *thread = NULL; is_live && (thread = process_next_thread(process, thread));)
        free(TAKE(thread->snapshot, NULL));
}

static bool print_backtraces(struct console *console)
{
    struct thread *first = request_stopped_thread(console->request);
    struct frame_values *values = &console->values;
    bool all = false;
    for (const char *next = console->argument; *next; next += strspn(next, blanks)) {
        char word[24] = "";
        size_t length = strcspn(next, blanks);
        uint64_t tid;
        memcpy(word, next, length < sizeof word ? length : 0);
        next += length;
        bool is_full = strcasecmp(word, "full") == 0;
        if (is_full || strcasecmp(word, "--args") == 0 || strcasecmp(word, "--locals") == 0) {
            values->wants_arguments |= strcasecmp(word, "--locals") != 0;
            values->wants_locals |= strcasecmp(word, "--args") != 0;
        } else if (strcasecmp(word, "all") == 0) {
            all = true;
        } else if (text_parse_number(word, 10, &tid)) {
            first = target_find_thread(console->request->target, tid);
        } else {
            return refuse(console, "Usage: monitor bt [all|TID] [--args] [--locals]");
        }
    }
    if (!READS_VALUES && (values->wants_arguments || values->wants_locals))
        return refuse(console, "This server was built without libdwarf. Use unspool bt --remote for values.");
    if (!first)
        return refuse(console, console->request->process ? "There is no such thread." : "There is no process.");
    struct unspool_walker *walker = shared_walker();
    if (!walker || !process_update_space(first->process))
        return refuse(console, "Cannot read the process's memory map.");
    print_threads(console, walker, first, all);
    return true;
}

static bool print_conditions(struct console *console)
{
    const struct request *request = console->request;
    if (HAS_PATCHES && request->process && request->ops->start)
        patching_describe(request->process, &console->text);
    if (console->text.size == 0)
        buffer_add_string(&console->text, "No condition has been compiled or refused.\n");
    return true;
}

static bool exit_server(struct console *console)
{
    console->request->connection->server->exiting = true;
    return true;
}

/* gdbserver 14 and later put a component before the value. There is only one log here. */
static bool switch_log(struct console *console, const char *name)
{
    const char *space = strrchr(console->argument, ' '), *value = space ? space + 1 : console->argument;
    bool on = strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0;
    if (!on && strcmp(value, "0") != 0 && strcasecmp(value, "off") != 0)
        return refuse(console, "Expected 0, 1, on or off.");
    log_set_debug(on);
    buffer_printf(&console->text, "%s output %s.\n", name, on ? "enabled" : "disabled");
    return true;
}

static bool set_debug(struct console *console)
{
    return switch_log(console, "Debug");
}

static bool set_protocol_debug(struct console *console)
{
    return switch_log(console, "Protocol debug");
}

static bool set_debug_format(struct console *console)
{
    if (!log_set_format(console->argument))
        return refuse(console, "Expected all, none or timestamp.");
    bool none = strcasecmp(console->argument, "none") == 0;
    buffer_printf(&console->text, "All extra debug format options %s.\n", none ? "disabled" : "enabled");
    return true;
}

static bool set_thread_library_path(struct console *console)
{
    buffer_add_string(&console->text, "This server needs no libthread_db, and will not look there.\n");
    buffer_add_string(&console->text, "libthread-db-search-path set to `");
    text_escape_terminal(&console->text, console->argument);
    buffer_add_string(&console->text, "'\n");
    return true;
}

static bool set_debug_file(struct console *console)
{
    return log_set_file(*console->argument ? console->argument : NULL) || refuse(console, strerror(errno));
}

static bool ignore_setting(struct console *console)
{
    buffer_add_string(&console->text, "This server has no use for that setting.\n");
    return true;
}

static bool print_help(struct console *console);

static const struct command {
    const char *name;
    bool (*run)(struct console *console);
    bool changes_target; /* as in the packet table */
    const char *help;    /* NULL hides the command */
} commands[] = {
    {"bt", print_backtraces, false,
     " [all|TID] [--args] [--locals]\n    Print the server's own backtrace of the thread that stopped, of all, or of "
     "one"},
    {"conditions", print_conditions, false,
     "\n    Say where the condition of each hot breakpoint is evaluated, and why"},
    {"set debug", set_debug, false, " 0|1\n    Log every packet"},
    {"set debug-format", set_debug_format, false, " timestamp|none\n    Put the time on each logged line"},
    {"set debug-file", set_debug_file, true, " [FILE]\n    Log to FILE, or to standard error"},
    {"help", print_help, false, "\n    Print this"},
    {"exit", exit_server, true, "\n    End the server: kill what it launched, and detach from the rest"},
    {"backtrace", print_backtraces, false, NULL},
    {"set remote-debug", set_protocol_debug, false, NULL},
    {"set debug-hw-points", ignore_setting, false, NULL},
    {"set event-loop-debug", ignore_setting, false, NULL},
    {"set libthread-db-search-path", set_thread_library_path, false, NULL},
};

static bool print_help(struct console *console)
{
    buffer_add_string(&console->text, "The following monitor commands are supported:\n");
    for (const struct command *command = commands; command->help; command++)
        buffer_printf(&console->text, "  %s%s\n", command->name, command->help);
    return true;
}

static bool run_command(struct console *console, char *line)
{
    line += strspn(line, blanks);
    for (size_t end = strlen(line); end && strchr(blanks, line[end - 1]);)
        line[--end] = 0;
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++) {
        size_t length = strlen(command->name);
        if (strncasecmp(line, command->name, length) != 0 || !strchr(blanks, line[length]))
            continue;
        if (command->changes_target && console->request->connection->server->options.read_only)
            return refuse(console, "The server is read-only.");
        console->argument = line + length + strspn(line + length, blanks);
        return command->run(console);
    }
    refuse(console, "Unknown monitor command.\n");
    print_help(console);
    return false;
}

static void monitor(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *line = rsp_scan_hex_string(&scan);
    if (!request_parsed(request, &scan))
        return;
    struct console console = {.request = request, .frames_left = PRINTED_FRAME_LIMIT};
    bool done = run_command(&console, line) && !console.text.failed;
    if (console.text.size)
        connection_print(request->connection, console.text.data, console.text.size);
    buffer_free(&console.text);
    /* Before version 15, gdb prints any other form of error as if it were hex. */
    buffer_add_string(request->reply, done ? "OK" : "E01");
}

const struct packet monitor_packets[] = {
    {"qRcmd", monitor, NEEDS_PAUSE, false, NULL},
    {0},
};
