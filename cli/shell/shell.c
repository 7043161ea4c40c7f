/* Reading commands, from a terminal through readline or from a pipe, while a running target is kept served. */
#include "cli/shell/shell.h"

#include "cli/diagnostic.h"

#ifdef HAVE_READLINE
#include "base/cleanup.h"
#include "cli/interrupt.h"
#include "cli/shell/completion.h"
#include "target/open.h"

#include <poll.h>
#include <readline/history.h>
#include <readline/readline.h>
#include <signal.h>
#include <string.h>

enum {
    SERVE_SLICE_MS = 20,
    IDLE_SLICE_MS = 500, /* bounds the wait after a Ctrl-C that comes just before it */
    HISTORY_LIMIT = 1000,
    LINE_LIMIT = 4096,
};

/* readline's callbacks take no context. */
static struct shell *current;

static bool finish_command(struct shell *shell, bool ok)
{
    printer_flush(&shell->printer);
    report_warnings(shell->target);
    shell->is_finished |= shell->printer.error != 0;
    return ok;
}

enum wakeup {
    WAKEUP_INPUT,
    WAKEUP_CTRL_C,
    WAKEUP_TARGET,
};

static enum wakeup await_input(struct shell *shell)
{
    struct target *target = shell->target;
    while (!interrupt_is_pending()) {
        bool serves = target->state == TARGET_RUNNING && target->ops->follow->wait;
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, serves ? 0 : IDLE_SLICE_MS) > 0)
            return WAKEUP_INPUT;
        if (serves && !report_failure(target, target->ops->follow->wait(target, SERVE_SLICE_MS)))
            target_release(target);
        if (serves && target->state != TARGET_RUNNING)
            return WAKEUP_TARGET;
    }
    interrupt_clear();
    return WAKEUP_CTRL_C;
}

static void take_wakeup(struct shell *shell, enum wakeup wakeup)
{
    if (wakeup == WAKEUP_TARGET)
        finish_command(shell, shell_report_state(shell));
    else if (shell->target->state == TARGET_RUNNING)
        finish_command(shell, shell_execute(shell, (char[]){"interrupt"}));
}

/* A Ctrl-C ends with the command that it cut short, unless it is meant for the target that the command set running. */
static bool run_line(struct shell *shell, char *line)
{
    bool was_running = shell->target->state == TARGET_RUNNING;
    bool ok = finish_command(shell, shell_execute(shell, line));
    if (was_running || shell->target->state != TARGET_RUNNING)
        interrupt_clear();
    return ok;
}

/* Some editors begin a file with a byte-order mark. */
static bool run_script_line(struct shell *shell, struct buffer *line)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (line->failed)
        return complain("out of memory");
    return !line->size || run_line(shell, line->data + (strncmp(line->data, mark, strlen(mark)) ? 0 : strlen(mark)));
}

struct script {
    struct buffer line;
    bool skips_line; /* it was too long */
    bool ok;
};

static void take_script_byte(struct shell *shell, struct script *script, char c)
{
    if (c == '\n' || c == '\r') {
        script->ok &= TAKE(script->skips_line, false) || run_script_line(shell, &script->line);
        buffer_truncate(&script->line, 0);
    } else if (c == '\0') {
        script->ok = complain("the commands are not UTF-8 text: they have a NUL byte");
        shell->is_finished = true;
    } else if (script->line.size < LINE_LIMIT) {
        buffer_add_char(&script->line, c);
    } else if (!script->skips_line) {
        script->ok = complain("a line is longer than %d bytes", LINE_LIMIT);
        script->skips_line = true;
    }
}

/* False if any command failed. */
static bool read_script(struct shell *shell)
{
    struct script script = {.ok = true};
    while (!shell->is_finished) {
        enum wakeup wakeup = await_input(shell);
        if (wakeup != WAKEUP_INPUT) {
            take_wakeup(shell, wakeup);
            continue;
        }
        char block[1 << 16];
        ssize_t count = read(STDIN_FILENO, block, sizeof block);
        if (count < 0 && errno == EINTR)
            continue;
        for (ssize_t i = 0; i < count && !shell->is_finished; i++)
            take_script_byte(shell, &script, block[i]);
        if (count < 0)
            script.ok = complain("cannot read the commands: %s", strerror(errno));
        if (count == 0)
            take_script_byte(shell, &script, '\n');
        shell->is_finished |= count <= 0;
    }
    buffer_free(&script.line);
    return script.ok;
}

static char *next_completion(const char *start, int state)
{
    static size_t position;
    position = state ? position : 0;
    return shell_complete(current, rl_line_buffer, start, &position);
}

static void take_line(char *line)
{
    if (line && line[strspn(line, " \t")])
        add_history(line);
    if (line) {
        run_line(current, line);
    } else {
        putchar('\n');
        current->is_finished = true;
    }
    free(line);
    if (current->is_finished)
        rl_callback_handler_remove();
}

static void read_terminal(struct shell *shell)
{
    static const char prompt[] = "(unspool) ";
    AUTO_BUFFER struct buffer history = {0};
    if (getenv("HOME"))
        buffer_printf(&history, "%s/.unspool_history", getenv("HOME"));
    current = shell;
    rl_readline_name = "unspool";
    rl_completion_entry_function = next_completion;
    stifle_history(HISTORY_LIMIT);
    if (history.size)
        read_history(history.data);

    rl_callback_handler_install(prompt, take_line);
    while (!shell->is_finished) {
        enum wakeup wakeup = await_input(shell);
        if (wakeup == WAKEUP_INPUT) {
            rl_callback_read_char();
            continue;
        }
        /* Ctrl-C drops what was typed; news from the target only moves it down. */
        AUTO_FREE char *typed = wakeup == WAKEUP_TARGET ? rl_copy_text(0, rl_end) : NULL;
        rl_callback_sigcleanup();
        rl_callback_handler_remove();
        putchar('\n');
        take_wakeup(shell, wakeup);
        rl_callback_handler_install(prompt, take_line);
        if (typed)
            rl_insert_text(typed);
        rl_redisplay();
    }
    rl_callback_handler_remove();
    if (history.size)
        write_history(history.data);
}

static bool converse(struct shell *shell)
{
    interrupt_catch();
    /* A closed pipe must not end us before the target is released. */
    signal(SIGPIPE, SIG_IGN);
    if (shell->target->request->kind == TARGET_PROGRAM)
        buffer_add_string(&shell->printer.text, "Stopped at its first instruction; 'continue' runs the program.\n");
    if (!isatty(STDIN_FILENO))
        return finish_command(shell, true) && read_script(shell);
    finish_command(shell, shell_report_state(shell));
    read_terminal(shell);
    return true;
}

int shell_main(const struct options *options)
{
    struct shell shell = {.trace = {.options = options}};
    if (!printer_open(&shell.printer, NULL))
        return EXIT_UNREADABLE;
    struct target *target = shell.target = shell.trace.target = command_create_target(options);
    bool ok = target && report_failure(target, target_open(target)) && converse(&shell);
    if (target && target->ops->follow && target->ops->follow->kill)
        target->ops->follow->kill(target);
    shell_forget_stop(&shell);
    command_close_target(target);
    return printer_close(&shell.printer) && ok ? 0 : EXIT_UNREADABLE;
}
#else
int shell_main(const struct options *options)
{
    (void)options;
    complain("this build has no shell: it was configured without readline");
    return EXIT_USAGE;
}
#endif
