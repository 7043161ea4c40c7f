/* Stacks as text: each with its heading, its frames with recursion folded, and why it ends. */
#include "cli/output/output.h"

#include "base/text.h"
#include "cli/output/frame_table.h"
#include "cli/output/variables.h"
#include "unwind/walk/damage_text.h"

enum {
    CYCLE_LENGTH_LIMIT = 128,
    FOLD_MINIMUM = 10, /* fewer repeated frames than this are clearer in full */
    DETAIL_INDENT = 8,
};

static void put_frame(struct frame_table *table, const struct trace_stack *stack, size_t number)
{
    const struct trace *trace = table->trace;
    const struct trace_frame *frame = &trace_frames(trace, stack)[number];
    const struct unspool_place *place = frame->site->place;
    for (size_t depth = 0; depth < place->level_count; depth++) {
        const struct unspool_level *level = &place->levels[depth];
        frame_table_put(table, frame, number, depth);
        if (trace->options->show_source &&
            !output_source(table->printer, trace->options, level, level->line, level->line))
            output_check_source(trace, level);
        output_variables(table->printer, trace, frame, depth, DETAIL_INDENT);
    }
    if (!trace->details.count)
        return;
    const struct trace_detail *detail = &trace->details.items[stack->first_frame + number];
    if (detail->explanation)
        output_paragraph(table->printer, detail->explanation, DETAIL_INDENT);
    if (trace->options->show_registers)
        output_registers(table->printer, unspool_space_arch(target_space(trace->target)), &detail->registers,
                         DETAIL_INDENT);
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

static void put_frames(struct frame_table *table, const struct trace_stack *stack, size_t number, size_t count)
{
    const struct trace_frame *frames = trace_frames(table->trace, stack);
    while (number < count && printer_drain(table->printer)) {
        struct cycle cycle =
            table->trace->options->no_fold ? (struct cycle){.length = 1} : find_cycle(frames + number, count - number);
        for (size_t i = number; i < number + cycle.length; i++) {
            struct tail_call call;
            put_frame(table, stack, i);
            for (size_t nth = 0; trace_tail_call(table->trace, stack->first_frame + i, nth, &call); nth++)
                frame_table_put_tail_call(table, &call);
        }
        if (cycle.repeats)
            put_fold(table->printer, number, cycle);
        number += cycle.length * (cycle.repeats + 1);
    }
}

static void put_stack(struct frame_table *table, const struct trace_stack *stack)
{
    struct printer *printer = table->printer;
    size_t count = stack->frame_count + stack->recovered_count;
    output_thread_heading(printer, table->trace, stack);
    frame_table_measure(table, trace_frames(table->trace, stack), count, count ? count - 1 : 0);
    put_frames(table, stack, 0, stack->frame_count);
    if (printer_drain(printer))
        put_end(printer, stack);
    if (!stack->recovered_count)
        return;
    print_style(printer, &printer->text, STYLE_GUESS);
    buffer_printf(&printer->text, "  " DAMAGE_FORMAT, DAMAGE_ARGUMENTS(stack->damage));
    print_style(printer, &printer->text, STYLE_PLAIN);
    buffer_add_char(&printer->text, '\n');
    put_frames(table, stack, stack->frame_count, count);
}

void output_text(struct printer *printer, const struct trace *trace)
{
    struct frame_table table;
    if (!trace->stacks.count || !frame_table_begin(&table, printer, trace))
        return;
    output_deadlocks(printer, trace);
    for (size_t i = 0, shown = 0; i < trace->stacks.count && printer_drain(printer); i++) {
        if (trace->stacks.items[i].is_repeat)
            continue;
        if (shown++)
            buffer_add_char(&printer->text, '\n');
        put_stack(&table, &trace->stacks.items[i]);
    }
    frame_table_end(&table);
}

void output_frame(struct printer *printer, const struct trace *trace, const struct trace_stack *stack, size_t number)
{
    struct frame_table table;
    if (!frame_table_begin(&table, printer, trace))
        return;
    frame_table_measure(&table, trace_frames(trace, stack) + number, 1, number);
    put_frame(&table, stack, number);
    frame_table_end(&table);
}
