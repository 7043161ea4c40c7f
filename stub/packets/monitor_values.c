#include "stub/packets/monitor_values.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "target/inspect.h"
#include "target/space.h"

enum {
    NAMES_FLAGS = UNSPOOL_NAMES_SOURCE | UNSPOOL_NAMES_ISOLATE,
};

static bool find_names(struct frame_values *values, struct unspool_space *space)
{
    bool ok = (values->names = unspool_names_create(space, NAMES_FLAGS));
    for (size_t i = 0; ok && i < values->frames.list.count; i++) {
        const struct value_frame *frame = &values->frames.list.items[i];
        values_prepare(space, frame->lookup_pc, NAMES_FLAGS);
        ok = (frame->has_caller ? unspool_names_add_call(values->names, frame->lookup_pc, frame[1].lookup_pc)
                                : unspool_names_add(values->names, frame->lookup_pc)) == UNSPOOL_OK;
    }
    return ok && unspool_names_resolve(values->names) == UNSPOOL_OK;
}

enum status frame_values_read(struct frame_values *values, struct thread *thread,
                              const struct unspool_registers *registers)
{
    struct process *process = thread->process;
    struct wanted_frames wanted = {process, thread, registers, .numbers = {0, VALUE_FRAME_LIMIT}};
    if (!value_frames_add(&values->frames, &wanted) || !find_names(values, process->space))
        return STATUS_NO_MEMORY;
    struct values_request request = {.space = process->space,
                                     .memory = process_memory(process),
                                     .flags = NAMES_FLAGS,
                                     .frames = values->frames.list.items,
                                     .frame_count = values->frames.list.count,
                                     .wants_arguments = values->wants_arguments,
                                     .wants_locals = values->wants_locals};
    return values_read(&request, &values->variables);
}

static void print_level(const struct unspool_level *level, bool is_inlined, struct buffer *out)
{
    buffer_add_string(out, "      in ");
    text_escape_terminal(out, level->function ? level->function : "??");
    buffer_add_string(out, is_inlined ? " (inlined)" : "");
    if (level->file) {
        buffer_add_string(out, " at ");
        text_escape_terminal(out, path_base_name(level->file));
        buffer_printf(out, ":%u", level->line);
    }
    buffer_add_char(out, '\n');
}

static void print_variables(const struct frame_values *values, size_t number, size_t level, struct buffer *out)
{
    for (size_t i = 0; i < values->variables.list.count && values->variables.list.items[i].frame <= number; i++) {
        const struct variable *variable = &values->variables.list.items[i];
        if (variable->frame != number || variable->level != level)
            continue;
        buffer_add_string(out, "        ");
        if (values->wants_arguments && values->wants_locals)
            buffer_add_string(out, variable->is_argument ? "arg   " : "local ");
        text_escape_terminal(out, variable->name);
        buffer_add_string(out, " = ");
        text_escape_terminal(out, variable->value ? variable->value : "<optimized out>");
        buffer_add_char(out, '\n');
    }
}

/* The variables that DWARF has for folded code are those of just one of its functions. */
void frame_values_print(const struct frame_values *values, size_t number, struct buffer *out)
{
    if (!values->names || number >= MIN(values->frames.list.count, (size_t)VALUE_FRAME_LIMIT))
        return;
    const struct value_frame *frame = &values->frames.list.items[number];
    const struct unspool_call *call =
        frame->has_caller ? unspool_names_call(values->names, frame->lookup_pc, frame[1].lookup_pc) : NULL;
    const struct unspool_place *place = call ? call->callee : unspool_names_place(values->names, frame->lookup_pc);
    for (size_t level = 0; level < place->level_count; level++) {
        if (place->levels[level].file || place->level_count > 1)
            print_level(&place->levels[level], level + 1 < place->level_count, out);
        if (!call || !call->is_twin)
            print_variables(values, number, level, out);
    }
}

void frame_values_free(struct frame_values *values)
{
    unspool_names_destroy(TAKE(values->names, NULL));
    variables_free(&values->variables);
    value_frames_free(&values->frames);
}
