#include "cli/output/output.h"

#include "base/text.h"
#include "cli/path.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum column {
    COLUMN_FUNCTION,
    COLUMN_LOCATION,
    COLUMN_MODULE,
    COLUMN_COUNT,
};

enum {
    GAP = 2,
    ALIGNED_WIDTH_LIMIT = 56, /* a longer cell pushes its own line out, rather than every line */
    CYCLE_LENGTH_LIMIT = 128,
    FOLD_MINIMUM = 10, /* fewer repeated frames than this are clearer in full */
    DETAIL_INDENT = 8,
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

struct text_writer {
    struct printer *printer;
    const struct trace *trace;
    struct line **lines; /* by site: one for each inline level */
    unsigned address_digits;
    struct layout {
        size_t number_width;
        size_t widths[COLUMN_COUNT];
    } layout;
    unsigned layout_number; /* changes with the layout, and is never 0 */
};

static const char *shown_path(const struct text_writer *writer, const char *path)
{
    return writer->trace->options->verbose ? path : path_base_name(path);
}

/* The characters that a terminal shows, given that the only escapes are our own colours. */
static size_t visible_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++) {
        if (*text == '\033')
            text += strcspn(text + 1, "m") + (strchr(text, 'm') != NULL);
        else
            width += (*text & 0xc0) != 0x80;
    }
    return width;
}

static void format_function(const struct text_writer *writer, const struct trace_site *site, size_t depth,
                            struct buffer *out)
{
    const struct unspool_place *place = site->place;
    const char *function = place->levels[depth].function;
    bool is_physical = depth + 1 == place->level_count;
    if (function) {
        print_styled(writer->printer, out, STYLE_FUNCTION, function);
        if (is_physical && place->has_symbol && site->pc != place->symbol_start) {
            buffer_add_char(out, '+');
            print_hex(out, site->pc - place->symbol_start, 1);
        }
    } else if (site->is_trampoline) {
        buffer_add_string(out, "<signal trampoline>");
    } else if (site->module && is_physical) {
        text_escape_terminal(out, path_base_name(site->module->path));
        buffer_add_char(out, '+');
        print_hex(out, zero_extend(site->pc - site->module->load_bias, writer->address_digits * 4), 1);
    } else {
        buffer_add_string(out, "??");
    }
}

static void format_line(const struct text_writer *writer, const struct trace_site *site, size_t depth,
                        struct line *line)
{
    const struct unspool_level *level = &site->place->levels[depth];
    format_function(writer, site, depth, &line->cells[COLUMN_FUNCTION].text);
    if (level->file) {
        struct buffer *location = &line->cells[COLUMN_LOCATION].text;
        print_styled(writer->printer, location, STYLE_FILE, shown_path(writer, level->file));
        if (level->line)
            buffer_printf(location, ":%u", level->line);
        if (level->line && level->column && writer->trace->options->verbose)
            buffer_printf(location, ":%u", level->column);
    }
    if (site->module)
        text_escape_terminal(&line->cells[COLUMN_MODULE].text, shown_path(writer, site->module->path));
    for (int column = 0; column < COLUMN_COUNT; column++) {
        line->cells[column].width = visible_width(buffer_string(&line->cells[column].text));
        writer->printer->text.failed |= line->cells[column].text.failed;
    }
}

static struct line *lines_of(struct text_writer *writer, const struct trace_site *site)
{
    struct line **lines = &writer->lines[site->index];
    if (!*lines && (*lines = calloc(site->place->level_count, sizeof **lines)))
        for (size_t i = 0; i < site->place->level_count; i++)
            format_line(writer, site, i, &(*lines)[i]);
    writer->printer->text.failed |= !*lines;
    return *lines;
}

static void widen(struct layout *layout, const struct line *line)
{
    for (int column = 0; column < COLUMN_COUNT; column++)
        if (line->cells[column].width <= ALIGNED_WIDTH_LIMIT)
            layout->widths[column] = MAX(layout->widths[column], line->cells[column].width);
}

static void measure(struct text_writer *writer, const struct trace_frame *frames, size_t count, size_t last_number)
{
    struct layout layout = {.number_width = 1};
    for (; last_number >= 10; last_number /= 10)
        layout.number_width++;
    for (const struct trace_frame *frame = frames; count; frame++, count--) {
        struct line *lines = writer->lines[frame->site->index];
        if (lines ? lines->measured_with == frames : !(lines = lines_of(writer, frame->site)))
            continue;
        lines->measured_with = frames;
        for (size_t depth = 0; depth < frame->site->place->level_count; depth++)
            widen(&layout, &lines[depth]);
    }
    writer->layout_number += memcmp(&layout, &writer->layout, sizeof layout) != 0;
    writer->layout = layout;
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

static void lay_out_inlined(const struct text_writer *writer, struct line *line)
{
    static const char label[] = "(inlined)";
    struct buffer *out = &line->whole;
    print_spaces(out, strlen("  #") + writer->layout.number_width + GAP);
    print_styled(writer->printer, out, STYLE_QUIET, label);
    print_spaces(out, strlen("0x") + writer->address_digits + GAP - strlen(label));
    lay_out_cells(&writer->layout, line);
}

static void lay_out_physical(const struct text_writer *writer, const struct trace_frame *frame, struct line *line)
{
    const struct printer *printer = writer->printer;
    struct buffer *out = &line->whole;
    buffer_add_string(out, "  #");
    print_spaces(out, writer->layout.number_width + GAP);
    print_style(printer, out, STYLE_ADDRESS);
    print_hex(out, frame->site->pc, writer->address_digits);
    print_style(printer, out, STYLE_PLAIN);
    print_spaces(out, GAP);
    print_spaces(out, lay_out_cells(&writer->layout, line));
    bool is_inferred = frame->method == UNSPOOL_METHOD_EMULATION || frame->method == UNSPOOL_METHOD_FRAME_POINTER ||
                       frame->method == UNSPOOL_METHOD_BAD_CALL;
    print_styled(printer, out, is_inferred ? STYLE_GUESS : STYLE_QUIET, unspool_method_name(frame->method));
}

static void put_line(struct text_writer *writer, const struct trace_frame *frame, size_t number, struct line *line,
                     bool is_physical)
{
    struct buffer *out = &writer->printer->text;
    if (line->layout != writer->layout_number || line->method != frame->method) {
        buffer_truncate(&line->whole, 0);
        if (is_physical)
            lay_out_physical(writer, frame, line);
        else
            lay_out_inlined(writer, line);
        buffer_add_char(&line->whole, '\n');
        out->failed |= line->whole.failed;
        line->layout = writer->layout_number;
        line->method = frame->method;
    }
    size_t start = out->size;
    buffer_add(out, line->whole.data, line->whole.size);
    if (is_physical && !out->failed)
        decimal_store(out->data + start + strlen("  #"), number);
}

static void put_frame(struct text_writer *writer, const struct trace_stack *stack, size_t number)
{
    const struct trace *trace = writer->trace;
    const struct trace_frame *frame = &trace_frames(trace, stack)[number];
    const struct unspool_place *place = frame->site->place;
    struct line *lines = lines_of(writer, frame->site);
    for (size_t depth = 0; lines && depth < place->level_count; depth++) {
        const struct unspool_level *level = &place->levels[depth];
        put_line(writer, frame, number, &lines[depth], depth + 1 == place->level_count);
        if (trace->options->show_source)
            output_source(writer->printer, trace->options, level, level->line, level->line);
    }
    if (!trace->details.count)
        return;
    const struct trace_detail *detail = &trace->details.items[stack->first_frame + number];
    if (detail->explanation)
        output_paragraph(writer->printer, detail->explanation, DETAIL_INDENT);
    if (trace->options->show_registers)
        output_registers(writer->printer, unspool_space_arch(trace->source->space), &detail->registers, DETAIL_INDENT);
}

struct cycle {
    size_t length;
    size_t repeats; /* after the first time round */
};

/* The cycle at the start of `frames` that hides the most, the shortest among equals; a length of 1 if none does. */
static struct cycle find_cycle(const struct trace_frame *frames, size_t count)
{
    struct cycle best = {.length = 1};
    for (size_t length = 1; length <= CYCLE_LENGTH_LIMIT && 3 * length <= count; length++) {
        size_t hidden = best.length * best.repeats;
        if (hidden >= 2 * (size_t)CYCLE_LENGTH_LIMIT)
            break; /* any other cycle that ran this far would be made of this one */
        size_t same = 0;
        while (length + same < count && frames[same].site == frames[length + same].site)
            same++;
        size_t repeats = same < 2 * length ? 0 : same / length;
        if (repeats * length >= FOLD_MINIMUM && repeats * length > hidden)
            best = (struct cycle){length, repeats};
    }
    return best;
}

static void put_fold(struct printer *printer, size_t first, struct cycle cycle)
{
    struct buffer *out = &printer->text;
    size_t resume = first + cycle.length;
    print_style(printer, out, STYLE_QUIET);
    buffer_printf(out, "  ... #%zu to #%zu: ", resume, resume + cycle.length * cycle.repeats - 1);
    if (cycle.length == 1)
        buffer_printf(out, "frame #%zu repeats %zu more times", first, cycle.repeats);
    else
        buffer_printf(out, "frames #%zu to #%zu repeat %zu more times", first, resume - 1, cycle.repeats);
    print_style(printer, out, STYLE_PLAIN);
    buffer_add_char(out, '\n');
}

static void put_end(struct printer *printer, const struct trace_stack *stack)
{
    static const char *const reasons[] = {
        [UNSPOOL_END_NONE] = "unknown",
        [UNSPOOL_END_OUTERMOST] = "outermost frame",
        [UNSPOOL_END_FRAME_LIMIT] = "frame limit",
        [UNSPOOL_END_UNREADABLE] = "unreadable",
        [UNSPOOL_END_NO_METHOD] = "no caller found",
        [UNSPOOL_END_LOOP] = "the stack loops",
    };
    struct buffer *out = &printer->text;
    bool is_clean = stack->end == UNSPOOL_END_OUTERMOST;
    print_style(printer, out, is_clean ? STYLE_QUIET : STYLE_ALARM);
    buffer_add_string(out, "  end: ");
    buffer_add_string(out, reasons[stack->end]);
    print_style(printer, out, STYLE_PLAIN);
    if (stack->end_detail && !is_clean) {
        buffer_add_string(out, ": ");
        text_escape_terminal(out, stack->end_detail);
    }
    buffer_add_char(out, '\n');
}

static const struct trace_stack *next_alike(const struct trace *trace, const struct trace_stack *stack)
{
    return stack->next_alike ? &trace->stacks.items[stack->next_alike] : NULL;
}

/* Writes `1-3 "worker", 7 "io"`, with each name after the threads that share it. */
static void put_thread_list(struct buffer *out, const struct trace *trace, const struct trace_stack *stack)
{
    while (stack) {
        const struct source_thread *first = trace_thread(trace, stack);
        uint64_t last = first->tid;
        while ((stack = next_alike(trace, stack)) && trace_thread(trace, stack)->tid == last + 1 &&
               strcmp(trace_thread(trace, stack)->name, first->name) == 0)
            last++;
        print_decimal(out, first->tid);
        if (last != first->tid)
            buffer_printf(out, "-%" PRIu64, last);
        if (*first->name && (!stack || strcmp(trace_thread(trace, stack)->name, first->name) != 0)) {
            buffer_add_string(out, " \"");
            text_escape_terminal(out, first->name);
            buffer_add_char(out, '"');
        }
        if (stack)
            buffer_add_string(out, ", ");
    }
}

void output_thread_heading(struct printer *printer, const struct trace *trace, const struct trace_stack *stack)
{
    const struct source_thread *thread = trace_thread(trace, stack);
    struct buffer *out = &printer->text;
    size_t count = 0;
    for (const struct trace_stack *member = stack; member; member = next_alike(trace, member))
        count++;

    print_style(printer, out, STYLE_HEADING);
    if (count == 1)
        buffer_add_string(out, "Thread ");
    else
        buffer_printf(out, "%zu threads: ", count);
    put_thread_list(out, trace, stack);
    if (*thread->signal) {
        print_style(printer, out, STYLE_ALARM);
        buffer_add_string(out, " (");
        text_escape_terminal(out, thread->signal);
        if (thread->has_fault_address)
            buffer_printf(out, " at 0x%" PRIx64, thread->fault_address);
        buffer_add_char(out, ')');
    }
    print_style(printer, out, STYLE_PLAIN);
    buffer_add_char(out, '\n');
    output_paragraph(printer, thread->note, GAP);
}

static void put_stack(struct text_writer *writer, const struct trace_stack *stack)
{
    const struct trace_frame *frames = trace_frames(writer->trace, stack);
    size_t count = stack->frame_count;
    output_thread_heading(writer->printer, writer->trace, stack);
    measure(writer, frames, count, count ? count - 1 : 0);
    for (size_t number = 0; number < count && printer_drain(writer->printer);) {
        struct cycle cycle =
            writer->trace->options->no_fold ? (struct cycle){.length = 1} : find_cycle(frames + number, count - number);
        for (size_t i = 0; i < cycle.length; i++)
            put_frame(writer, stack, number + i);
        if (cycle.repeats)
            put_fold(writer->printer, number, cycle);
        number += cycle.length * (cycle.repeats + 1);
    }
    if (printer_drain(writer->printer))
        put_end(writer->printer, stack);
}

static bool writer_begin(struct text_writer *writer, struct printer *printer, const struct trace *trace)
{
    *writer = (struct text_writer){.printer = printer,
                                   .trace = trace,
                                   .lines = calloc(trace->sites.count + 1, sizeof *writer->lines),
                                   .address_digits = 2U * unspool_space_arch(trace->source->space)->address_size};
    if (!writer->lines)
        printer->error = ENOMEM;
    return writer->lines;
}

static void writer_end(struct text_writer *writer)
{
    for (size_t i = 0; i < writer->trace->sites.count; i++) {
        for (size_t depth = 0; writer->lines[i] && depth < writer->trace->sites.items[i]->place->level_count; depth++) {
            for (int column = 0; column < COLUMN_COUNT; column++)
                buffer_free(&writer->lines[i][depth].cells[column].text);
            buffer_free(&writer->lines[i][depth].whole);
        }
        free(writer->lines[i]);
    }
    free(writer->lines);
}

void output_text(struct printer *printer, const struct trace *trace)
{
    struct text_writer writer;
    if (!trace->stacks.count || !writer_begin(&writer, printer, trace))
        return;
    for (size_t i = 0; i < trace->stacks.count && printer_drain(printer); i++) {
        if (trace->stacks.items[i].is_repeat)
            continue;
        if (i)
            buffer_add_char(&printer->text, '\n');
        put_stack(&writer, &trace->stacks.items[i]);
    }
    writer_end(&writer);
}

void output_frame(struct printer *printer, const struct trace *trace, const struct trace_stack *stack, size_t number)
{
    struct text_writer writer;
    if (!writer_begin(&writer, printer, trace))
        return;
    measure(&writer, trace_frames(trace, stack) + number, 1, number);
    put_frame(&writer, stack, number);
    writer_end(&writer);
}
