/* What text shows beneath a frame: explanations, registers and source lines. */
#include "cli/output/output.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    REGISTERS_PER_LINE = 4,
    SOURCE_SIZE_LIMIT = 64 << 20,
    SOURCE_LINE_LIMIT = 400,
    TAB_WIDTH = 8,
};

void output_paragraph(struct printer *printer, const char *text, size_t indent)
{
    AUTO_BUFFER struct buffer line = {0};
    while (*text) {
        size_t length = strcspn(text, "\n");
        buffer_truncate(&line, 0);
        buffer_add(&line, text, length);
        print_spaces(&printer->text, indent);
        text_escape_terminal(&printer->text, buffer_string(&line));
        buffer_add_char(&printer->text, '\n');
        text += length + (text[length] != '\0');
    }
}

void output_registers(struct printer *printer, const struct unspool_arch *arch,
                      const struct unspool_registers *registers, size_t indent)
{
    struct buffer *out = &printer->text;
    unsigned shown = 0;
    FOR_EACH_BIT (number, registers->known) {
        const char *name = unspool_register_name(arch, (unsigned)number);
        if (!name)
            continue;
        if (shown && shown % REGISTERS_PER_LINE == 0)
            buffer_add_char(out, '\n');
        print_spaces(out, shown++ % REGISTERS_PER_LINE ? 2 : indent);
        buffer_printf(out, "%-6s ", name);
        print_hex(out, registers->value[number], 2U * arch->address_size);
    }
    if (shown)
        buffer_add_char(out, '\n');
}

/* The name comes from the target's debug information, so it may be a pipe or a device. */
static FILE *open_regular(const char *root, const char *path)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_printf(&name, "%s%s%s", root, *root ? "/" : "", path);
    struct stat status;
    if (stat(buffer_string(&name), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > SOURCE_SIZE_LIMIT)
        return NULL;
    return fopen(name.data, "re");
}

static void put_source_text(struct buffer *out, const char *line)
{
    AUTO_BUFFER struct buffer expanded = {0};
    for (; *line && *line != '\r' && *line != '\n' && expanded.size < SOURCE_LINE_LIMIT && !expanded.failed; line++) {
        if (*line == '\t')
            print_spaces(&expanded, TAB_WIDTH - expanded.size % TAB_WIDTH);
        else
            buffer_add_char(&expanded, *line);
    }
    text_escape_terminal(out, buffer_string(&expanded));
}

bool output_source(struct printer *printer, const struct options *options, const struct unspool_level *level,
                   unsigned first, unsigned last)
{
    if (!level->file || !level->line)
        return false;
    FILE *file = options->target.sysroot ? open_regular(options->target.sysroot, level->file) : NULL;
    if (!file && !(file = open_regular("", level->file)))
        return false;

    struct buffer *out = &printer->text;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool has_shown = false;
    for (unsigned number = 1; number <= last && getline(&line, &capacity, file) >= 0; number++) {
        if (number < first)
            continue;
        bool is_marked = number == level->line && first != last;
        print_style(printer, out, is_marked ? STYLE_HEADING : STYLE_QUIET);
        buffer_printf(out, "    %s %6u | ", is_marked ? "=>" : "  ", number);
        print_style(printer, out, STYLE_PLAIN);
        put_source_text(out, line);
        buffer_add_char(out, '\n');
        has_shown = true;
    }
    fclose(file);
    return has_shown;
}
