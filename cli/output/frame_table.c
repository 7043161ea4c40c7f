#include "cli/output/frame_table.h"

#include "base/path.h"
#include "base/text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum {
    GAP = 2,
    ALIGNED_WIDTH_LIMIT = 56, /* a longer cell pushes its own line out, rather than every line */
};

struct cell {
    struct buffer text; /* with its colours */
    size_t width;
};

struct line {
    struct cell cells[COLUMN_COUNT];
    const struct trace_frame *measured_with; /* the frames that it was last measured among */
    /* All of it but a frame's number, as it was last laid out. Most frames are copies of this. */
    struct buffer whole;
    unsigned layout;
    enum unspool_method method;
};

static const char *shown_path(const struct frame_table *table, const char *path)
{
    return table->trace->options->verbose ? path : path_base_name(path);
}

/* A character that is not ASCII takes up to two columns, whatever our own locale. Its other bytes take none. */
static size_t wide_width(const char *text)
{
    static locale_t utf8;
    if ((*text & 0xc0) == 0x80)
        return 0;
    if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0)))
        return 1;
    locale_t usual = uselocale(utf8);
    wchar_t character;
    int width = mbtowc(&character, text, strnlen(text, MB_CUR_MAX)) > 0 ? wcwidth(character) : -1;
    uselocale(usual);
    return width < 0 ? 1 : (size_t)width;
}

/* The columns that a terminal shows, given that the only escapes are our own colours. */
static size_t visible_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++) {
        if (*text == '\033')
            text += strcspn(text + 1, "m") + (strchr(text, 'm') != NULL);
        else
            width += *text & 0x80 ? wide_width(text) : 1;
    }
    return width;
}

static void format_function(const struct frame_table *table, const struct trace_site *site, size_t depth,
                            struct buffer *out)
{
    const struct unspool_place *place = site->place;
    const char *function = place->levels[depth].function;
    bool is_physical = depth + 1 == place->level_count;
    if (function) {
        print_styled(table->printer, out, STYLE_FUNCTION, function);
        if (is_physical && place->has_symbol && site->pc != place->symbol_start) {
            buffer_add_char(out, '+');
            print_hex(out, site->pc - place->symbol_start, 1);
        }
    } else if (site->is_trampoline) {
        buffer_add_string(out, "<signal trampoline>");
    } else if (site->module && is_physical) {
        text_escape_terminal(out, path_base_name(site->module->path));
        buffer_add_char(out, '+');
        print_hex(out, zero_extend(site->pc - site->module->load_bias, table->address_digits * 4), 1);
    } else {
        buffer_add_string(out, "??");
    }
}

static void format_line(const struct frame_table *table, const struct trace_site *site, size_t depth, struct line *line)
{
    const struct unspool_level *level = &site->place->levels[depth];
    format_function(table, site, depth, &line->cells[COLUMN_FUNCTION].text);
    if (level->file) {
        struct buffer *location = &line->cells[COLUMN_LOCATION].text;
        print_styled(table->printer, location, STYLE_FILE, shown_path(table, level->file));
        if (level->line)
            buffer_printf(location, ":%u", level->line);
        if (level->line && level->column && table->trace->options->verbose)
            buffer_printf(location, ":%u", level->column);
    }
    if (site->module)
        text_escape_terminal(&line->cells[COLUMN_MODULE].text, shown_path(table, site->module->path));
    for (int column = 0; column < COLUMN_COUNT; column++) {
        line->cells[column].width = visible_width(buffer_string(&line->cells[column].text));
        table->printer->text.failed |= line->cells[column].text.failed;
    }
}

static struct line *lines_of(struct frame_table *table, const struct trace_site *site)
{
    struct line **lines = &table->lines[site->index];
    if (!*lines && (*lines = calloc(site->place->level_count, sizeof **lines)))
        for (size_t i = 0; i < site->place->level_count; i++)
            format_line(table, site, i, &(*lines)[i]);
    table->printer->text.failed |= !*lines;
    return *lines;
}

static void widen(struct layout *layout, const struct line *line)
{
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (line->cells[column].width <= ALIGNED_WIDTH_LIMIT)
            layout->widths[column] = MAX(layout->widths[column], line->cells[column].width);
}

void frame_table_measure(struct frame_table *table, const struct trace_frame *frames, size_t count, size_t last_number)
{
    struct layout layout = {.number_width = 1};
    for (; last_number >= 10; last_number /= 10)
        layout.number_width++;
    for (const struct trace_frame *frame = frames; count; frame++, count--) {
        struct line *lines = table->lines[frame->site->index];
        if (lines ? lines->measured_with == frames : !(lines = lines_of(table, frame->site)))
            continue;
        lines->measured_with = frames;
        for (size_t depth = 0; depth < frame->site->place->level_count; depth++)
            widen(&layout, &lines[depth]);
    }
    table->layout_number += memcmp(&layout, &table->layout, sizeof layout) != 0;
    table->layout = layout;
}

/* Returns the spaces that are owed before anything more on the line. */
static size_t lay_out_cells(const struct layout *layout, struct line *line)
{
    size_t position = 0, next = 0;
    for (int column = 0; column < COLUMN_COUNT; column++) {
        const struct cell *cell = &line->cells[column];
        if (cell->width) {
            size_t start = column == 0 ? 0 : MAX(next, position + GAP);
            print_spaces(&line->whole, start - position);
            buffer_add(&line->whole, cell->text.data, cell->text.size);
            position = start + cell->width;
        }
        next += layout->widths[column] ? layout->widths[column] + GAP : 0;
    }
    return MAX(next, position + GAP) - position;
}

static void lay_out_inlined(const struct frame_table *table, struct line *line)
{
    static const char label[] = "(inlined)";
    struct buffer *out = &line->whole;
    print_spaces(out, strlen("  #") + table->layout.number_width + GAP);
    print_styled(table->printer, out, STYLE_QUIET, label);
    print_spaces(out, strlen("0x") + table->address_digits + GAP - strlen(label));
    lay_out_cells(&table->layout, line);
}

static void lay_out_physical(const struct frame_table *table, const struct trace_frame *frame, struct line *line)
{
    const struct printer *printer = table->printer;
    struct buffer *out = &line->whole;
    buffer_add_string(out, "  #");
    print_spaces(out, table->layout.number_width + GAP);
    print_style(printer, out, STYLE_ADDRESS);
    print_hex(out, frame->site->pc, table->address_digits);
    print_style(printer, out, STYLE_PLAIN);
    print_spaces(out, GAP);
    print_spaces(out, lay_out_cells(&table->layout, line));
    bool is_inferred = frame->method == UNSPOOL_METHOD_EMULATION || frame->method == UNSPOOL_METHOD_FRAME_POINTER ||
                       frame->method == UNSPOOL_METHOD_BAD_CALL;
    print_styled(printer, out, is_inferred ? STYLE_GUESS : STYLE_QUIET, unspool_method_name(frame->method));
}

void frame_table_put(struct frame_table *table, const struct trace_frame *frame, size_t number, size_t depth)
{
    struct line *lines = table->lines[frame->site->index];
    if (!lines)
        return;
    struct line *line = &lines[depth];
    bool is_physical = depth + 1 == frame->site->place->level_count;
    struct buffer *out = &table->printer->text;
    if (line->layout != table->layout_number || line->method != frame->method) {
        buffer_truncate(&line->whole, 0);
        if (is_physical)
            lay_out_physical(table, frame, line);
        else
            lay_out_inlined(table, line);
        buffer_add_char(&line->whole, '\n');
        out->failed |= line->whole.failed;
        line->layout = table->layout_number;
        line->method = frame->method;
    }
    size_t start = out->size;
    buffer_add(out, line->whole.data, line->whole.size);
    if (is_physical && !out->failed)
        decimal_store(out->data + start + strlen("  #"), number);
}

bool frame_table_begin(struct frame_table *table, struct printer *printer, const struct trace *trace)
{
    *table = (struct frame_table){.printer = printer,
                                  .trace = trace,
                                  .lines = calloc(trace->sites.count + 1, sizeof *table->lines),
                                  .address_digits = 2U * unspool_space_arch(target_space(trace->target))->address_size};
    if (!table->lines)
        printer->error = ENOMEM;
    return table->lines;
}

void frame_table_end(struct frame_table *table)
{
    for (size_t i = 0; i < table->trace->sites.count; i++) {
        for (size_t depth = 0; table->lines[i] && depth < table->trace->sites.items[i]->place->level_count; depth++) {
            for (int column = 0; column < COLUMN_COUNT; column++)
                buffer_free(&table->lines[i][depth].cells[column].text);
            buffer_free(&table->lines[i][depth].whole);
        }
        free(table->lines[i]);
    }
    free(table->lines);
}
