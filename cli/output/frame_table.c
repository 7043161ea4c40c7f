#include "cli/output/frame_table.h"

#include "base/path.h"
#include "base/text.h"
#include "cli/output/output.h"
#include "cli/output/shorten.h"
#include "unwind/sweep/starts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2,
    ALIGNED_WIDTH_LIMIT = 56, /* a longer cell pushes its own line out, rather than every line */
    AMPLE_FUNCTION_WIDTH = 48,
    NARROWEST_COLUMN = 10,
};

static const char inlined_label[] = "(inlined)";

struct cell {
    struct buffer text; /* with its colours */
    size_t width;
    size_t outline_width; /* with no template arguments or parameters */
};

struct line {
    const struct trace_site *site;
    size_t depth;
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

/* A cell is a name, which may be shortened, and then an offset or a line number, which may not. */
struct cell_parts {
    const char *name; /* NULL for an empty cell */
    enum style style;
    char suffix[48];
};

static void add_offset(struct cell_parts *parts, uint64_t offset)
{
    snprintf(parts->suffix, sizeof parts->suffix, "+0x%" PRIx64, offset);
}

/* All of it is suffix, since no part of an address can be left out. A cold part may lie before its function. */
static void name_by_start(const struct frame_table *table, const struct trace_site *site, struct cell_parts *parts)
{
    char name[DISCOVERED_NAME_SIZE];
    discovered_name(zero_extend(site->function_start - site->module->load_bias, table->address_digits * 4), name);
    bool is_before = site->pc < site->function_start;
    parts->name = "";
    snprintf(parts->suffix, sizeof parts->suffix, "%s%c0x%" PRIx64, name, is_before ? '-' : '+',
             is_before ? site->function_start - site->pc : site->pc - site->function_start);
}

static struct cell_parts function_parts(const struct frame_table *table, const struct trace_site *site, size_t depth)
{
    const struct unspool_place *place = site->place;
    struct cell_parts parts = {.name = place->levels[depth].function};
    bool is_physical = depth + 1 == place->level_count;
    if (parts.name) {
        parts.style = STYLE_FUNCTION;
        if (is_physical && place->has_symbol && site->pc != place->symbol_start)
            add_offset(&parts, site->pc - place->symbol_start);
    } else if (site->is_trampoline) {
        parts.name = "<signal trampoline>";
    } else if (site->module && is_physical && site->has_start) {
        name_by_start(table, site, &parts);
    } else if (site->module && is_physical) {
        parts.name = path_base_name(site->module->path);
        add_offset(&parts, zero_extend(site->pc - site->module->load_bias, table->address_digits * 4));
    } else {
        parts.name = "??";
    }
    return parts;
}

static struct cell_parts location_parts(const struct frame_table *table, const struct trace_site *site, size_t depth)
{
    const struct unspool_level *level = &site->place->levels[depth];
    struct cell_parts parts = {.name = level->file ? shown_path(table, level->file) : NULL, .style = STYLE_FILE};
    if (level->line && level->column && table->trace->options->verbose)
        snprintf(parts.suffix, sizeof parts.suffix, ":%u:%u", level->line, level->column);
    else if (level->line)
        snprintf(parts.suffix, sizeof parts.suffix, ":%u", level->line);
    return parts;
}

static struct cell_parts module_parts(const struct frame_table *table, const struct trace_site *site, size_t depth)
{
    (void)depth;
    return (struct cell_parts){.name = site->module ? shown_path(table, site->module->path) : NULL};
}

/* `width` is 0 for the whole cell. */
static void format_cell(const struct frame_table *table, const struct line *line, enum column column, size_t width,
                        struct cell *cell)
{
    static struct cell_parts (*const parts_of[])(const struct frame_table *, const struct trace_site *, size_t) = {
        [COLUMN_FUNCTION] = function_parts, [COLUMN_LOCATION] = location_parts, [COLUMN_MODULE] = module_parts};
    struct cell_parts parts = parts_of[column](table, line->site, line->depth);
    if (!parts.name)
        return;
    AUTO_BUFFER struct buffer name = {0};
    text_escape_terminal(&name, parts.name);
    size_t suffix_width = strlen(parts.suffix);
    if (parts.style != STYLE_PLAIN)
        print_style(table->printer, &cell->text, parts.style);
    if (width)
        (column == COLUMN_FUNCTION ? shorten_function : shorten_text)(&cell->text, buffer_string(&name),
                                                                      width - MIN(width, suffix_width));
    else
        buffer_add(&cell->text, name.data, name.size);
    if (parts.style != STYLE_PLAIN)
        print_style(table->printer, &cell->text, STYLE_PLAIN);
    buffer_add_string(&cell->text, parts.suffix);
    cell->width = visible_width(buffer_string(&cell->text));
    cell->outline_width = table->width && column == COLUMN_FUNCTION
                              ? function_outline_width(buffer_string(&name)) + suffix_width
                              : cell->width;
    table->printer->text.failed |= name.failed || cell->text.failed;
}

static void format_line(const struct frame_table *table, const struct trace_site *site, size_t depth, struct line *line)
{
    *line = (struct line){.site = site, .depth = depth};
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        format_cell(table, line, column, 0, &line->cells[column]);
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

/* The widest of each part among some frames. */
struct extent {
    size_t widths[COLUMN_COUNT];
    size_t outline_width;
    size_t method_width;
    uint64_t pcs; /* all of them, joined by OR */
};

static void widen(const struct frame_table *table, struct extent *extent, const struct line *line)
{
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (table->width || line->cells[column].width <= ALIGNED_WIDTH_LIMIT)
            extent->widths[column] = MAX(extent->widths[column], line->cells[column].width);
    extent->outline_width = MAX(extent->outline_width, line->cells[COLUMN_FUNCTION].outline_width);
    extent->pcs |= line->site->pc;
}

static size_t address_width(const struct layout *layout)
{
    return layout->address_digits ? strlen("0x") + layout->address_digits + GAP : 0;
}

static size_t line_width(const struct layout *layout, const struct extent *extent)
{
    size_t width = strlen("  #") + layout->number_width + GAP + address_width(layout) + extent->method_width;
    for (int column = 0; column < COLUMN_COUNT; column++)
        width += layout->widths[column] ? layout->widths[column] + GAP : 0;
    return width;
}

/* What goes, in order: template arguments and parameters, the addresses' leading zeros, the addresses, and then the
 * middles of the widest names, where functions get twice the room. Room that a step leaves over goes back to the
 * functions. */
static void fit(struct layout *layout, const struct extent *extent, size_t width)
{
    size_t *widths = layout->widths;
    widths[COLUMN_FUNCTION] = MIN(extent->outline_width, (size_t)AMPLE_FUNCTION_WIDTH);
    if (line_width(layout, extent) > width)
        layout->address_digits =
            MAX(strlen(inlined_label) - strlen("0x"), (67U - (unsigned)__builtin_clzll(extent->pcs | 1)) / 4);
    if (line_width(layout, extent) > width)
        layout->address_digits = 0;
    while (line_width(layout, extent) > width) {
        size_t *widest = &widths[widths[COLUMN_LOCATION] > widths[COLUMN_MODULE] ? COLUMN_LOCATION : COLUMN_MODULE];
        if (widths[COLUMN_FUNCTION] > 2 * *widest || *widest <= NARROWEST_COLUMN)
            widest = &widths[COLUMN_FUNCTION];
        if (*widest <= NARROWEST_COLUMN)
            return;
        --*widest;
    }
    size_t spare = width - line_width(layout, extent);
    widths[COLUMN_FUNCTION] = MIN(widths[COLUMN_FUNCTION] + spare, extent->widths[COLUMN_FUNCTION]);
}

void frame_table_measure(struct frame_table *table, const struct trace_frame *frames, size_t count, size_t last_number)
{
    struct layout layout = {.number_width = 1, .address_digits = table->address_digits};
    for (; last_number >= 10; last_number /= 10)
        layout.number_width++;
    struct extent extent = {.method_width = strlen(inlined_label)};
    for (const struct trace_frame *frame = frames; count; frame++, count--) {
        if (table->width)
            extent.method_width = MAX(extent.method_width, strlen(unspool_method_name(frame->method)));
        struct line *lines = table->lines[frame->site->index];
        if (lines ? lines->measured_with == frames : !(lines = lines_of(table, frame->site)))
            continue;
        lines->measured_with = frames;
        for (size_t depth = 0; depth < frame->site->place->level_count; depth++)
            widen(table, &extent, &lines[depth]);
    }
    memcpy(layout.widths, extent.widths, sizeof layout.widths);
    if (table->width && line_width(&layout, &extent) > table->width)
        fit(&layout, &extent, table->width);
    table->layout_number += memcmp(&layout, &table->layout, sizeof layout) != 0;
    table->layout = layout;
}

/* Returns the spaces that are owed before anything more on the line. */
static size_t lay_out_cells(const struct frame_table *table, struct line *line)
{
    const size_t *widths = table->layout.widths;
    size_t position = 0, next = 0;
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        struct cell shortened = {0};
        const struct cell *cell = &line->cells[column];
        if (table->width && cell->width > widths[column]) {
            format_cell(table, line, column, widths[column], &shortened);
            cell = &shortened;
        }
        if (cell->width) {
            size_t start = column == 0 ? 0 : MAX(next, position + GAP);
            print_spaces(&line->whole, start - position);
            buffer_add(&line->whole, cell->text.data, cell->text.size);
            position = start + cell->width;
        }
        next += widths[column] ? widths[column] + GAP : 0;
        buffer_free(&shortened.text);
    }
    return MAX(next, position + GAP) - position;
}

/* The label takes the place of the address or, where there is none, of the method. */
static void lay_out_inlined(const struct frame_table *table, struct line *line)
{
    struct buffer *out = &line->whole;
    print_spaces(out, strlen("  #") + table->layout.number_width + GAP);
    if (table->layout.address_digits) {
        print_styled(table->printer, out, STYLE_QUIET, inlined_label);
        print_spaces(out, address_width(&table->layout) - strlen(inlined_label));
        lay_out_cells(table, line);
    } else {
        print_spaces(out, lay_out_cells(table, line));
        print_styled(table->printer, out, STYLE_QUIET, inlined_label);
    }
}

static void lay_out_physical(const struct frame_table *table, const struct trace_frame *frame, struct line *line)
{
    const struct printer *printer = table->printer;
    struct buffer *out = &line->whole;
    buffer_add_string(out, "  #");
    print_spaces(out, table->layout.number_width + GAP);
    if (table->layout.address_digits) {
        print_style(printer, out, STYLE_ADDRESS);
        print_hex(out, frame->site->pc, (unsigned)table->layout.address_digits);
        print_style(printer, out, STYLE_PLAIN);
        print_spaces(out, GAP);
    }
    print_spaces(out, lay_out_cells(table, line));
    bool is_inferred = frame->method == UNSPOOL_METHOD_EMULATION || frame->method == UNSPOOL_METHOD_FRAME_POINTER ||
                       frame->method == UNSPOOL_METHOD_BAD_CALL || frame->method == UNSPOOL_METHOD_SEARCH;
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

void frame_table_put_tail_call(struct frame_table *table, const struct tail_call *call)
{
    static const char label[] = "(tail call)";
    struct buffer *out = &table->printer->text;
    print_spaces(out, strlen("  #") + table->layout.number_width + GAP);
    print_styled(table->printer, out, STYLE_QUIET, label);
    print_spaces(out, strlen("0x") + table->address_digits + GAP - strlen(label));
    size_t start = out->size;
    print_styled(table->printer, out, STYLE_FUNCTION, call->function ? call->function : "??");
    if (call->file) {
        size_t width = visible_width(buffer_string(out) + start), column = table->layout.widths[COLUMN_FUNCTION];
        print_spaces(out, column - MIN(width, column) + GAP);
        print_styled(table->printer, out, STYLE_FILE, shown_path(table, call->file));
        buffer_printf(out, ":%u", call->line);
    }
    buffer_add_char(out, '\n');
}

bool frame_table_begin(struct frame_table *table, struct printer *printer, const struct trace *trace)
{
    *table = (struct frame_table){.printer = printer,
                                  .trace = trace,
                                  .lines = calloc(trace->sites.count + 1, sizeof *table->lines),
                                  .address_digits = 2U * unspool_space_arch(target_space(trace->target))->address_size};
    table->width = output_width(printer, trace->options);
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
