#include "cli/shell/completion.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* Whether the first word is finished, and is `command`; any word will do for NULL. */
static bool begins_with(const char *line, const char *command)
{
    line += strspn(line, " \t");
    size_t length = strcspn(line, " \t");
    return line[length] && (!command || strncasecmp(line, command, length) == 0);
}

/* The `index`th word that could come next; false past the last. An empty word is no candidate. */
static bool candidate(const struct shell *shell, const char *line, size_t index, char *word, size_t size)
{
    const struct trace *trace = &shell->trace;
    const char *text = NULL;
    if (begins_with(line, "thread")) {
        if (index >= trace->stacks.count)
            return false;
        snprintf(word, size, "%" PRIu64, trace->stacks.items[index].thread->tid);
        return true;
    }
    if (begins_with(line, "registers") || begins_with(line, "memory")) {
        if (index == UNSPOOL_REGISTER_LIMIT || !target_space(shell->target))
            return false;
        text = unspool_register_name(unspool_space_arch(target_space(shell->target)), (unsigned)index);
        text = text ? text : "";
    } else if (begins_with(line, "bt")) {
        text = index == 0 ? "all" : NULL;
    } else if (begins_with(line, "info")) {
        text = index == 0 ? "args" : index == 1 ? "locals" : NULL;
    } else if (begins_with(line, "help") || !begins_with(line, NULL)) {
        text = shell_commands[index].name;
    }
    snprintf(word, size, "%s", text ? text : "");
    return text;
}

char *shell_complete(const struct shell *shell, const char *line, const char *start, size_t *position)
{
    for (char word[32]; candidate(shell, line, (*position)++, word, sizeof word);)
        if (*word && strncasecmp(word, start, strlen(start)) == 0)
            return strdup(word);
    return NULL;
}
