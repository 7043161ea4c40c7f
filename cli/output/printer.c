#include "cli/output/printer.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/interrupt.h"
#include "cli/progress.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DRAIN_SIZE = 48 << 10,
};

bool printer_open(struct printer *printer, const char *path)
{
    bool is_named = path && strcmp(path, "-") != 0;
    *printer = (struct printer){.file = is_named ? fopen(path, "ae") : stdout, .path = path};
    if (!printer->file)
        return complain("cannot write %s: %s", path, strerror(errno));
    struct stat file;
    if (is_named && fstat(fileno(printer->file), &file) == 0 && S_ISREG(file.st_mode))
        printer->old_size = file.st_size;
    if (printer->old_size)
        setbuf(printer->file, NULL);
    const char *no_colour = getenv("NO_COLOR");
    printer->colour = terminal_takes_escapes(fileno(printer->file)) && !(no_colour && *no_colour);
    return true;
}

/* The new text is moved within the file, which so keeps its links, owner and mode, and needs no more room. */
static bool move_to_start(const char *path, off_t from)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    char part[DRAIN_SIZE];
    off_t size = 0;
    ssize_t count;
    for (; fd >= 0 && (count = pread(fd, part, sizeof part, from + size)) > 0; size += count)
        if (pwrite(fd, part, (size_t)count, size) != count)
            return false;
    return fd >= 0 && count == 0 && ftruncate(fd, size) == 0;
}

void printer_drop_old_text(struct printer *printer)
{
    printer_flush(printer);
    if (printer->error || !printer->old_size)
        return;
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);
    if (move_to_start(printer->path, printer->old_size))
        printer->old_size = 0;
    else
        printer->error = errno;
    sigprocmask(SIG_SETMASK, &usual, NULL);
}

static void drop_newlines(struct buffer *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] != '\n')
            text->data[kept++] = text->data[i];
    buffer_truncate(text, kept);
}

void printer_flush(struct printer *printer)
{
    struct buffer *text = &printer->text;
    progress_end();
    if (text->failed)
        printer->error = ENOMEM;
    if (printer->joins_lines)
        drop_newlines(text);
    if (text->size && printer->old_size)
        signal(SIGXFSZ, SIG_IGN);
    if (!printer->error && text->size &&
        (fwrite(text->data, 1, text->size, printer->file) != text->size || fflush(printer->file) != 0) &&
        errno != EINTR)
        printer->error = errno;
    buffer_truncate(text, 0);
}

bool printer_drain(struct printer *printer)
{
    if (printer->text.size >= DRAIN_SIZE)
        printer_flush(printer);
    return !printer->error && !interrupt_is_pending();
}

bool printer_close(struct printer *printer)
{
    printer_flush(printer);
    if (printer->old_size && ftello(printer->file) > printer->old_size)
        printer_drop_old_text(printer);
    if (printer->old_size && printer->error)
        (void)!ftruncate(fileno(printer->file), printer->old_size);
    if (printer->file != stdout && fclose(printer->file) != 0 && !printer->error)
        printer->error = errno;
    buffer_free(&printer->text);
    return !printer->error || complain("cannot write the output: %s", strerror(printer->error));
}

void print_style(const struct printer *printer, struct buffer *out, enum style style)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m",     [STYLE_HEADING] = "\033[1m", [STYLE_ALARM] = "\033[1;31m",
        [STYLE_FUNCTION] = "\033[33m", [STYLE_FILE] = "\033[32m",   [STYLE_ADDRESS] = "\033[34m",
        [STYLE_GUESS] = "\033[35m",    [STYLE_QUIET] = "\033[2m",
    };
    if (printer->colour)
        buffer_add_string(out, sequences[style]);
}

void print_styled(const struct printer *printer, struct buffer *out, enum style style, const char *text)
{
    print_style(printer, out, style);
    text_escape_terminal(out, text);
    print_style(printer, out, STYLE_PLAIN);
}

void print_hex(struct buffer *out, uint64_t value, unsigned digits)
{
    digits = MAX(digits, (67 - (unsigned)__builtin_clzll(value | 1)) / 4);
    char *text = buffer_extend(out, digits + 2);
    if (!text)
        return;
    text[0] = '0';
    text[1] = 'x';
    for (; digits; digits--, value >>= 4)
        text[digits + 1] = "0123456789abcdef"[value & 15];
}

size_t decimal_store(char *text, uint64_t value)
{
    size_t length = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        length++;
    for (size_t i = length; i; value /= 10)
        text[--i] = (char)('0' + value % 10);
    return length;
}

void print_decimal(struct buffer *out, uint64_t value)
{
    char text[20];
    buffer_add(out, text, decimal_store(text, value));
}

void print_spaces(struct buffer *out, size_t count)
{
    char *text = buffer_extend(out, count);
    if (text)
        memset(text, ' ', count);
}
