/* Running a program, and attaching to one. */
#include "stub/packets/launch.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "stub/log.h"
#include "stub/packets/dispatch.h"
#include "stub/packets/stop_reply.h"
#include "target/debug/exec_line.h"

#include <string.h>

typedef ARRAY(char *) word_list;

static void free_words(word_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

/* Takes over `word`. */
static bool add_word(word_list *words, char *word)
{
    bool added = word && ARRAY_ADD(words, word);
    if (!added)
        free(word);
    return added;
}

/* Splits shell text into words, with quotes and backslashes but no expansion. */
static bool split_words(word_list *words, const char *text)
{
    for (text += strspn(text, " \t\n"); *text; text += strspn(text, " \t\n")) {
        AUTO_BUFFER struct buffer word = {0};
        for (char quote = 0; *text && (quote || !strchr(" \t\n", *text)); text++) {
            bool escapes = *text == '\\' && quote != '\'' && text[1] && (!quote || strchr("$`\"\\\n", text[1]));
            if (escapes && text[1] == '\n')
                text++;
            else if (escapes)
                buffer_add_char(&word, *++text);
            else if (quote ? *text == quote : *text == '\'' || *text == '"')
                quote = (char)(quote ? 0 : *text);
            else
                buffer_add_char(&word, *text);
        }
        if (word.failed || !add_word(words, strdup(buffer_string(&word))))
            return false;
    }
    return true;
}

void launch_await(struct request *request)
{
    struct connection *connection = request->connection;
    pid_t pid = (pid_t)request->memo;
    if (request->ops->start->is_starting(request->target, pid)) {
        request_defer(request, launch_await);
        return;
    }
    const struct process *process = server_announce_start(connection->server, request->target, pid);
    struct thread *thread = process ? process_next_thread(process, NULL) : NULL;
    if (!thread) {
        reply_refusal(request, EPERM, buffer_string(&request->target->failure));
        return;
    }
    connection->general_thread = thread_id_of(thread);
    if (!process->attached || !request->target->policy.non_stop) {
        stop_reply_select(request->reply, connection, thread);
        return;
    }
    /* In non-stop mode gdb takes an attached process to be running, and stops what it wants to. */
    request->ops->run->run_on(thread->process);
    reply_ok(request);
}

static bool parse_command(struct request *request, word_list *words)
{
    const struct connection *connection = request->connection;
    struct rsp_scan scan = request_scan(request);
    do {
        char *word = rsp_scan_hex_string(&scan);
        if (word && !*word && words->count == 0 && connection->server->command) {
            free(word);
            word = strdup(connection->server->command[0]);
        }
        if (!add_word(words, word))
            return false;
    } while (rsp_scan_accept(&scan, ";"));
    if (connection->features.single_argument && !connection->launch.use_shell && words->count == 2) {
        AUTO_FREE char *text = words->items[--words->count];
        if (!split_words(words, text))
            return false;
    }
    return rsp_scan_done(&scan) && ARRAY_PUSH(words);
}

static void run(struct request *request)
{
    struct connection *connection = request->connection;
    __attribute__((cleanup(free_words))) word_list words = {0};
    if (!parse_command(request, &words)) {
        reply_malformed(request);
    } else if (!*words.items[0]) {
        log_error("no program to run: name one with gdb's \"set remote exec-file\"");
        reply_error(request, ENOENT, "no program to run");
    } else {
        connection->launch.use_terminal = connection->dialect == DIALECT_LLDB;
        connection->launch.shell_expands = connection->features.single_argument && words.items[1] && *words.items[1];
        if (connection->features.single_argument && words.items[1] && connection->launch.use_shell && !*words.items[1])
            free(TAKE(words.items[1], NULL));
        request->memo = server_start_program(connection->server, request->target, &connection->launch, words.items);
        launch_await(request);
    }
}

/* gdb 18 takes these for its own settings, and so repeats them at the next `run`. */
static void describe_command(struct request *request)
{
    const struct server *server = request->connection->server;
    if (!server->command) {
        buffer_add_char(request->reply, 'U');
        return;
    }
    AUTO_BUFFER struct buffer arguments = {0};
    exec_line_add_arguments(&arguments, server->command + 1, server->command_is_shell_text);
    buffer_add_string(request->reply, "S;");
    rsp_put_hex(request->reply, server->command[0], strlen(server->command[0]));
    buffer_add_char(request->reply, ';');
    if (arguments.size > 0)
        rsp_put_hex(request->reply, arguments.data + 1, arguments.size - 1);
    buffer_add_char(request->reply, ';');
    request->reply->failed |= arguments.failed;
}

static void attach(struct request *request)
{
    pid_t pid;
    if (!request_pid(request, &pid))
        return;
    request->memo = request->ops->start->attach(request->target, pid);
    launch_await(request);
}

static void write_input(struct request *request)
{
    AUTO_BUFFER struct buffer input = {0};
    struct rsp_scan scan = request_scan(request);
    rsp_scan_hex_buffer(&scan, &input);
    if (!rsp_scan_done(&scan))
        reply_malformed(request);
    else if (write(request->target->terminal, input.data, input.size) != (ssize_t)input.size)
        reply_error(request, EIO, "the program does not take its input from the client");
    else
        reply_ok(request);
}

const struct packet launch_packets[] = {
    {"vRun", run, NEEDS_START, true, NULL},
    {"qExecAndArgs", describe_command, NEEDS_GDB | NEEDS_START, false, NULL},
    {"vAttach", attach, NEEDS_START, false, NULL},
    {"I", write_input, NEEDS_LLDB | NEEDS_NO_SEPARATOR | NEEDS_START, true, NULL},
    {0},
};
