#include "stub/log.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

enum {
    PACKET_LOG_LIMIT = 4096,
};

static bool debugging, timestamps;
static int debug_fd = STDERR_FILENO;

/* One write, so that a line is not mixed with the program's own output. */
static void write_line(int fd, struct buffer *line)
{
    buffer_add_char(line, '\n');
    while (line->size) {
        ssize_t written = write(fd, line->data, line->size);
        if (written <= 0)
            return;
        buffer_consume(line, (size_t)written);
    }
}

static void write_message(int fd, const char *prefix, const char *format, va_list arguments)
{
    int saved = errno;
    AUTO_BUFFER struct buffer text = {0}, line = {0};
    buffer_vprintf(&text, format, arguments);
    buffer_add_string(&line, prefix);
    text_escape_terminal(&line, buffer_string(&text));
    write_line(fd, &line);
    errno = saved;
}

void log_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_message(STDERR_FILENO, "", format, arguments);
    va_end(arguments);
}

static const char *error_prefix = "unspool-server: ";

void log_set_error_prefix(const char *prefix)
{
    error_prefix = prefix;
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_message(STDERR_FILENO, error_prefix, format, arguments);
    va_end(arguments);
}

static void put_time(struct buffer *line)
{
    unsigned long long microseconds = clock_ns() / 1000;
    if (timestamps)
        buffer_printf(line, "%llu.%06llu ", microseconds / 1000000, microseconds % 1000000);
}

void log_debug(const char *format, ...)
{
    if (!debugging)
        return;
    va_list arguments;
    AUTO_BUFFER struct buffer time = {0};
    put_time(&time);
    va_start(arguments, format);
    write_message(debug_fd, buffer_string(&time), format, arguments);
    va_end(arguments);
}

void log_packet(const char *direction, const void *payload, size_t size)
{
    if (!debugging)
        return;
    const uint8_t *bytes = payload;
    AUTO_BUFFER struct buffer line = {0};
    put_time(&line);
    buffer_printf(&line, "%s ", direction);
    for (size_t i = 0; i < MIN(size, (size_t)PACKET_LOG_LIMIT); i++)
        if (bytes[i] >= ' ' && bytes[i] <= '~')
            buffer_add_char(&line, (char)bytes[i]);
        else
            buffer_printf(&line, "\\x%02x", bytes[i]);
    if (size > PACKET_LOG_LIMIT)
        buffer_printf(&line, "... (%zu bytes)", size);
    write_line(debug_fd, &line);
}

void log_set_debug(bool on)
{
    debugging = on;
}

bool log_set_format(const char *list)
{
    bool on = false;
    for (size_t length; *(list += strspn(list, ", ")); list += length) {
        length = strcspn(list, ", ");
        on = strncasecmp(list, "timestamp", length) == 0 || strncasecmp(list, "all", length) == 0;
        if (!on && strncasecmp(list, "none", length) != 0)
            return false;
    }
    timestamps = on;
    return true;
}

/* The log holds the program's memory, so it is private. */
bool log_set_file(const char *path)
{
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600) : STDERR_FILENO;
    if (fd < 0)
        return false;
    if (debug_fd != STDERR_FILENO)
        close(debug_fd);
    debug_fd = fd;
    return true;
}
