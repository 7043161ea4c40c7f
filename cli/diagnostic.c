#include "cli/diagnostic.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/progress.h"

#include <stdio.h>
#include <string.h>

bool complain(const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer line = {0};
    text_escape_terminal(&line, buffer_string(&message));
    progress_suspend();
    fprintf(stderr, "unspool: %s\n", message.failed || line.failed ? "out of memory" : buffer_string(&line));
    progress_resume();
    return false;
}

void print_console_output(const char *text)
{
    AUTO_FREE char *lines = strdup(text);
    AUTO_BUFFER struct buffer escaped = {0};
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        if (line[0] && line[strlen(line) - 1] == '\r')
            line[strlen(line) - 1] = '\0';
        text_escape_terminal(&escaped, line);
        buffer_add_string(&escaped, rest ? "\n" : "");
    }
    progress_end();
    fputs(buffer_string(&escaped), stderr);
}
