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

/* What follows the directory in `path`, or NULL. Any relative path lies in ".". */
static const char *path_under(const char *path, const char *directory, size_t length)
{
    bool is_root = length && directory[0] == '/';
    while (length && directory[length - 1] == '/')
        length--;
    if (strncmp(path, directory, length) == 0 && path[length] == '/' && (length || is_root))
        return path + length;
    bool is_current = length == 0 ? !is_root : length == 1 && directory[0] == '.';
    return is_current && path[0] != '/' ? path : NULL;
}

static FILE *open_source(const struct options *options, const char *path)
{
    FILE *file = NULL;
    for (size_t i = 0; !file && i < options->source_map.count; i++) {
        const char *rule = options->source_map.items[i], *to = strchr(rule, '=') + 1;
        const char *rest = path_under(path, rule, (size_t)(to - 1 - rule));
        file = rest ? open_regular(*to ? to : ".", rest) : NULL;
    }
    if (!file && options->target.sysroot)
        file = open_regular(options->target.sysroot, path);
    return file ? file : open_regular("", path);
}

void output_check_source(const struct trace *trace, const struct unspool_level *level)
{
    if (!level->file || !level->line)
        return;
    FILE *file = open_source(trace->options, level->file);
    if (file)
        fclose(file);
    else
        target_warn(trace->target, "the source file %s was not found; --source-map FROM=TO says where it is",
                    level->file);
}

bool output_source(struct printer *printer, const struct options *options, const struct unspool_level *level,
                   unsigned first, unsigned last)
{
    FILE *file = level->file && level->line ? open_source(options, level->file) : NULL;
    if (!file)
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
