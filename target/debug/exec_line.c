#include "target/debug/exec_line.h"

#include "base/cleanup.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool is_plain(const char *word)
{
    const char *end = word;
    while (isalnum((unsigned char)*end) || (*end && strchr("+,-./:@_", *end)) || (*end == '=' && end != word))
        end++;
    return end != word && !*end;
}

static void add_quoted(struct buffer *line, const char *word)
{
    if (is_plain(word)) {
        buffer_printf(line, " %s", word);
        return;
    }
    buffer_add_string(line, " '");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_string(line, "'\\''");
        else
            buffer_add_char(line, *word);
    }
    buffer_add_char(line, '\'');
}

void exec_line_add_arguments(struct buffer *line, char *const *arguments, bool are_shell_text)
{
    for (; *arguments; arguments++) {
        if (are_shell_text)
            buffer_printf(line, " %s", *arguments);
        else
            add_quoted(line, *arguments);
    }
}

static void write_shell_line(struct buffer *line, const struct launch_settings *settings, const char *program,
                             char *const *arguments)
{
    buffer_add_string(line, "exec");
    for (char *const *word = settings->wrapper; word && *word; word++)
        buffer_printf(line, " %s", *word);
    add_quoted(line, program);
    exec_line_add_arguments(line, arguments, settings->shell_expands);
}

void exec_line_free(struct exec_line *made)
{
    free(made->words.items);
    free(made->program);
    buffer_free(&made->line);
}

static void add_word(struct exec_line *made, const char *word)
{
    made->failed |= !ARRAY_ADD(&made->words, (char *)word);
}

/* A bare name means the file in our directory if there is one, as it does for gdbserver, and else one on the PATH. */
static char *locate_program(const char *name)
{
    struct stat status;
    AUTO_FREE char *directory = getcwd(NULL, 0);
    char *path;
    if (strchr(name, '/') || !directory || stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return strdup(name);
    return asprintf(&path, "%s/%s", directory, name) < 0 ? NULL : path;
}

/* Plain words need no shell, which keeps errors exact and works where there is none. */
bool exec_line_make(struct exec_line *made, const struct launch_settings *settings, char *const *command)
{
    made->program = locate_program(command[0]);
    if (!made->program)
        return false;
    made->execs = settings->wrapper ? 2 : 1;
    if (settings->use_shell && (settings->wrapper || settings->shell_expands)) {
        const char *shell = getenv("SHELL");
        write_shell_line(&made->line, settings, made->program, command + 1);
        add_word(made, shell && *shell ? shell : "/bin/sh");
        add_word(made, "-c");
        add_word(made, made->line.data);
        made->execs++;
    } else {
        for (char *const *word = settings->wrapper; word && *word; word++)
            add_word(made, *word);
        add_word(made, made->program);
        for (char *const *word = command + 1; *word; word++)
            add_word(made, *word);
    }
    add_word(made, NULL);
    return !made->failed && !made->line.failed;
}
