#include "cli/diagnostic.h"

#include "base/text.h"

#include <stdio.h>

bool complain(const char *format, ...)
{
    AUTO_BUFFER struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer line = {0};
    text_escape_terminal(&line, buffer_string(&message));
    fprintf(stderr, "unspool: %s\n", message.failed || line.failed ? "out of memory" : buffer_string(&line));
    return false;
}
