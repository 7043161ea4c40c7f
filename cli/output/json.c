#include "cli/output/output.h"

#include "base/text.h"
#include "cli/output/variables.h"
#include "cli/tail_calls.h"
#include "target/waits/deadlocks.h"
#include "unwind/walk/damage_text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The members that all frames at one site and inline level share. */
struct json_level {
    struct buffer head;
    struct buffer tail;
};

struct json_writer {
    struct printer *printer;
    const struct trace *trace;
    struct json_level **levels; /* by site */
};

/* Each of these writes `key`, which holds its own punctuation, and then a value. */

static void put_string(struct buffer *out, const char *key, const char *text)
{
    buffer_add_string(out, key);
    if (!text || !*text) {
        buffer_add_string(out, "null");
        return;
    }
    buffer_add_char(out, '"');
    text_escape_json(out, text);
    buffer_add_char(out, '"');
}

static void put_address(struct buffer *out, const char *key, bool is_known, uint64_t address)
{
    buffer_add_string(out, key);
    if (!is_known) {
        buffer_add_string(out, "null");
        return;
    }
    buffer_add_char(out, '"');
    print_hex(out, address, 1);
    buffer_add_char(out, '"');
}

static void put_number(struct buffer *out, const char *key, bool is_known, uint64_t number)
{
    buffer_add_string(out, key);
    if (is_known)
        print_decimal(out, number);
    else
        buffer_add_string(out, "null");
}

static void format_level(const struct trace *trace, const struct trace_site *site, size_t depth, struct json_level *out)
{
    const struct unspool_arch *arch = unspool_space_arch(target_space(trace->target));
    const struct unspool_place *place = site->place;
    const struct unspool_level *level = &place->levels[depth];
    const struct trace_module *module = site->module;
    bool is_inlined = depth + 1 < place->level_count;

    put_address(&out->head, "\n   {\"pc\": ", true, site->pc);
    put_string(&out->head, ", \"pc_kind\": ", site->exact_pc ? "exact" : "return");

    buffer_add_string(&out->tail, is_inlined ? "\", \"inlined\": true" : "\", \"inlined\": false");
    put_string(&out->tail, ", \"module\": ", module ? module->path : NULL);
    put_address(&out->tail, ", \"offset\": ", module, module ? arch_wrap(arch, site->pc - module->load_bias) : 0);
    put_string(&out->tail, ", \"function\": ", level->function);
    put_address(&out->tail, ", \"function_offset\": ", place->has_symbol && !is_inlined,
                site->pc - place->symbol_start);
    if (site->has_start && !place->has_symbol && !is_inlined)
        put_address(&out->tail, ", \"function_start\": ", true, site->function_start);
    put_string(&out->tail, ", \"file\": ", level->file);
    put_number(&out->tail, ", \"line\": ", level->line, level->line);
    put_number(&out->tail, ", \"column\": ", level->column, level->column);
    if (site->is_trampoline)
        buffer_add_string(&out->tail, ", \"trampoline\": true");
    /* Only a delay slot or a trampoline breaks the rule that a reader would assume. */
    if (site->lookup_pc != site->pc - !site->exact_pc)
        put_address(&out->tail, ", \"lookup_pc\": ", true, site->lookup_pc);
}

static const struct json_level *levels_of(struct json_writer *writer, const struct trace_site *site)
{
    struct json_level **levels = &writer->levels[site->index];
    if (!*levels && (*levels = calloc(site->place->level_count, sizeof **levels))) {
        for (size_t i = 0; i < site->place->level_count; i++) {
            format_level(writer->trace, site, i, &(*levels)[i]);
            writer->printer->text.failed |= (*levels)[i].head.failed || (*levels)[i].tail.failed;
        }
    }
    writer->printer->text.failed |= !*levels;
    return *levels;
}

static void put_detail(struct buffer *out, const struct trace *trace, const struct trace_detail *detail)
{
    if (detail->explanation)
        put_string(out, ", \"explain\": ", detail->explanation);
    if (!trace->options->show_registers)
        return;
    const struct unspool_arch *arch = unspool_space_arch(target_space(trace->target));
    const char *separator = "";
    buffer_add_string(out, ", \"registers\": {");
    FOR_EACH_BIT (number, detail->registers.known) {
        const char *name = unspool_register_name(arch, (unsigned)number);
        if (!name)
            continue;
        put_string(out, separator, name);
        put_address(out, ": ", true, detail->registers.value[number]);
        separator = ", ";
    }
    buffer_add_char(out, '}');
}

static void put_tail_calls(struct buffer *out, const struct trace *trace, size_t frame)
{
    struct tail_call call;
    size_t nth = 0;
    for (; trace_tail_call(trace, frame, nth, &call); nth++) {
        put_string(out, nth ? ", {\"function\": " : ", \"tail_calls\": [{\"function\": ", call.function);
        put_string(out, ", \"file\": ", call.file);
        put_number(out, ", \"line\": ", call.line, call.line);
        buffer_add_char(out, '}');
    }
    if (nth)
        buffer_add_char(out, ']');
}

static void put_frame(struct json_writer *writer, size_t index)
{
    const struct trace *trace = writer->trace;
    const struct trace_frame *frame = &trace->frames.items[index];
    const struct json_level *levels = levels_of(writer, frame->site);
    struct buffer *out = &writer->printer->text;
    for (size_t i = 0; levels && i < frame->site->place->level_count; i++) {
        bool is_physical = i + 1 == frame->site->place->level_count;
        buffer_add(out, levels[i].head.data, levels[i].head.size);
        put_address(out, ", \"sp\": ", frame->has_sp, frame->sp);
        put_address(out, ", \"cfa\": ", frame->has_cfa, frame->cfa);
        buffer_add_string(out, ", \"method\": \"");
        buffer_add_string(out, unspool_method_name(frame->method));
        buffer_add(out, levels[i].tail.data, levels[i].tail.size);
        output_variables_json(out, trace, frame, i);
        if (is_physical)
            put_tail_calls(out, trace, index);
        if (is_physical && trace->details.count)
            put_detail(out, trace, &trace->details.items[index]);
        buffer_add_string(out, is_physical ? "}" : "},");
    }
}

static void put_frames(struct json_writer *writer, const char *key, size_t first, size_t count)
{
    struct buffer *out = &writer->printer->text;
    buffer_add_string(out, key);
    for (size_t i = 0; i < count && printer_drain(writer->printer); i++) {
        if (i)
            buffer_add_char(out, ',');
        put_frame(writer, first + i);
    }
    buffer_add_char(out, ']');
}

static void put_group(struct buffer *out, const struct trace_stack *stack)
{
    put_number(out, ", \"tids\": [", true, stack->thread->tid);
    while ((stack = stack->next_alike))
        put_number(out, ", ", true, stack->thread->tid);
    buffer_add_char(out, ']');
}

/* A member is left out where nothing is known of it. */
static void put_condition(struct buffer *out, const struct thread_condition *condition)
{
    if (*condition->state || condition->is_task)
        put_string(out, ", \"state\": ", condition->state);
    if (condition->is_task)
        buffer_printf(out, ", \"priority\": %" PRId32, condition->priority);
    if (condition->stack_size) {
        put_number(out, ", \"stack\": {\"size\": ", true, condition->stack_size);
        put_number(out, ", \"used\": ", condition->stack_used, condition->stack_used);
        put_number(out, ", \"peak\": ", condition->stack_peak, condition->stack_peak);
        buffer_add_char(out, '}');
    }
    if (*condition->cause.kind) {
        put_string(out, ", \"cause\": {\"kind\": ", condition->cause.kind);
        put_string(out, ", \"text\": ", condition->cause.text);
        buffer_add_char(out, '}');
    }
    const struct thread_wait *wait = &condition->waits;
    if (*wait->kind) {
        put_string(out, ", \"waits\": {\"kind\": ", wait->kind);
        put_address(out, ", \"address\": ", wait->address, wait->address);
        put_string(out, ", \"name\": ", wait->name);
        put_number(out, ", \"owner\": ", wait->owner, wait->owner);
        put_string(out, ", \"call\": ", wait->call);
        put_number(out, ", \"descriptor\": ", wait->has_descriptor, (uint64_t)wait->descriptor);
        put_string(out, ", \"channel\": ", wait->channel);
        buffer_add_char(out, '}');
    }
}

static void put_deadlocks(struct buffer *out, const struct process *process)
{
    AUTO_DEADLOCKS deadlock_list found = process_deadlocks(process);
    buffer_add_string(out, ", \"deadlocks\": [");
    for (size_t i = 0; i < found.count; i++) {
        put_number(out, i ? ", [" : "[", true, found.items[i]->tid);
        for (const struct thread *thread = found.items[i]; (thread = thread_waited_for(thread)) != found.items[i];)
            put_number(out, ", ", true, thread->tid);
        buffer_add_char(out, ']');
    }
    buffer_add_char(out, ']');
}

static void put_stack(struct json_writer *writer, const struct trace_stack *stack)
{
    const struct thread_snapshot *thread = stack->thread;
    struct buffer *out = &writer->printer->text;
    put_number(out, "\n  {\"tid\": ", true, thread->tid);
    if (writer->trace->options->group)
        put_group(out, stack);
    put_string(out, ", \"name\": ", thread->name);
    put_string(out, ", \"signal\": ", thread->signal);
    put_address(out, ", \"fault_address\": ", thread->has_fault_address, thread->fault_address);
    put_string(out, ", \"note\": ", thread->note);
    struct thread_condition shared = trace_shared_condition(stack);
    put_condition(out, &shared);
    put_string(out, ", \"end\": ", stack->end == UNSPOOL_END_NONE ? NULL : unspool_end_name(stack->end));
    put_string(out, ", \"end_detail\": ", stack->end_detail);
    put_frames(writer, ", \"frames\": [", stack->first_frame, stack->frame_count);
    if (stack->recovered_count) {
        buffer_printf(out, ",\n   " DAMAGE_JSON_FORMAT, DAMAGE_JSON_ARGUMENTS(stack->damage));
        put_frames(writer, ", \"recovered\": [", stack->first_frame + stack->frame_count, stack->recovered_count);
    }
    buffer_add_char(out, '}');
}

static void put_command(struct buffer *out, const struct buffer *command)
{
    buffer_add_string(out, command->size ? ", \"command\": [" : ", \"command\": null");
    for (size_t at = 0; at < command->size;) {
        buffer_add_char(out, '"');
        text_escape_json(out, command->data + at);
        at += strlen(command->data + at) + 1;
        buffer_add_string(out, at < command->size ? "\", " : "\"]");
    }
}

static void put_preamble(struct buffer *out, const struct trace *trace)
{
    const struct target *target = trace->target;
    put_string(out, "{\"schema\": 1, \"arch\": ",
               target_space(target) ? unspool_space_arch(target_space(target))->name : NULL);
    put_number(out, ", \"pid\": ", target->processes->pid > 0, (uint64_t)target->processes->pid);
    put_command(out, &trace->command);
    put_deadlocks(out, target->processes);
    buffer_add_string(out, ",\n \"warnings\": [");
    for (size_t i = 0; i < target->warnings.count; i++)
        put_string(out, i ? ",\n  " : "\n  ", target->warnings.items[i]);
    buffer_add_string(out, "],\n \"modules\": [");
    for (size_t i = 0; i < trace->modules.count; i++) {
        const struct trace_module *module = trace->modules.items[i];
        put_string(out, i ? ",\n  {\"path\": " : "\n  {\"path\": ", module->path);
        put_string(out, ", \"build_id\": ", module->build_id);
        put_address(out, ", \"load_bias\": ", true, module->load_bias);
        buffer_add_char(out, '}');
    }
    buffer_add_string(out, "],\n \"threads\": [");
}

void output_json(struct printer *printer, const struct trace *trace)
{
    struct json_writer writer = {printer, trace, calloc(trace->sites.count + 1, sizeof *writer.levels)};
    if (!writer.levels) {
        printer->error = ENOMEM;
        return;
    }
    put_preamble(&printer->text, trace);
    for (size_t i = 0; i < trace->stacks.count; i++) {
        if (trace->stacks.items[i].is_repeat)
            continue;
        if (i)
            buffer_add_char(&printer->text, ',');
        put_stack(&writer, &trace->stacks.items[i]);
    }
    buffer_add_string(&printer->text, "]}\n");

    for (size_t i = 0; i < trace->sites.count; i++) {
        for (size_t k = 0; writer.levels[i] && k < trace->sites.items[i]->place->level_count; k++) {
            buffer_free(&writer.levels[i][k].head);
            buffer_free(&writer.levels[i][k].tail);
        }
        free(writer.levels[i]);
    }
    free(writer.levels);
}
