#include "unwind/values/values.h"

#include "base/cleanup.h"
#include "unwind/symbols/jobs.h"
#include "unwind/values/value.h"

#include <string.h>

void variables_free(struct variables *variables)
{
    for (size_t i = 0; i < variables->text.count; i++)
        free(variables->text.items[i]);
    free(variables->text.items);
    free(variables->list.items);
    *variables = (struct variables){0};
}

#ifdef HAVE_LIBDWARF
#include <dwarf.h>

enum {
    STEP_LIMIT = 1 << 15, /* for one variable or expression */
    QUESTIONS_PER_FRAME = 4,
};

struct session {
    const struct values_request *request;
    struct dwarf_set set;
    ARRAY(struct unspool_module *) modules;
    struct reading *reading;
    bool lacked_memory;
    struct variables *variables;
    const char *expression;
    struct evaluation *evaluation;
    bool has_value;
};

void values_prepare(struct unspool_space *space, uint64_t address, unsigned flags)
{
    struct dwarf_set set = {.space = space};
    struct unspool_module *module = unspool_space_module_at(space, address);
    struct module_dwarf *dwarf = module ? dwarf_set_add(&set, module, flags) : NULL;
    if (dwarf)
        module_dwarf_decompress(dwarf, true);
    dwarf_set_free(&set);
}

static void add_module(struct session *session, struct map *seen, struct unspool_module *module)
{
    if (!module || map_get(seen, (uintptr_t)module))
        return;
    session->lacked_memory |= !map_put(seen, (uintptr_t)module, module) || !ARRAY_ADD(&session->modules, module);
    struct module_dwarf *dwarf = dwarf_set_add(&session->set, module, session->request->flags);
    if (dwarf && session->expression)
        module_dwarf_decompress(dwarf, true);
    /* A child process cannot open a remote target's files. */
    module_debug_image(module, false);
    module_any_symbol_at(module, module_layout(module)->text.start, &(struct unspool_symbol){0});
}

static void begin_child(void *context)
{
    dwarf_set_read_recklessly(&((struct session *)context)->set);
}

static struct activation activation_of(struct session *session, size_t frame, struct answers *answers)
{
    const struct value_frame *frames = session->request->frames;
    session->reading->memory = answers->memory;
    return activation_at(session->reading, &frames[frame], frames[frame].lookup_pc);
}

static uint64_t weigh_frame(void *context, size_t frame, size_t *questions)
{
    const struct session *session = context;
    const struct module_dwarf *dwarf = dwarf_set_at(&session->set, session->request->frames[frame].lookup_pc);
    uint64_t size = dwarf ? module_dwarf_size(dwarf) : 0;
    for (size_t i = 0; session->expression && i < session->set.modules.count; i++)
        size += module_dwarf_size(session->set.modules.items[i]);
    *questions = QUESTIONS_PER_FRAME;
    return size;
}

static void run_session(struct session *session, struct dwarf_jobs jobs)
{
    const struct values_request *request = session->request;
    struct map seen = {0};
    session->set.space = request->space;
    for (size_t i = 0; i < request->frame_count; i++)
        add_module(session, &seen, unspool_space_module_at(request->space, request->frames[i].lookup_pc));
    map_free(&seen);
    jobs.context = session;
    jobs.memory = request->memory;
    jobs.begin_child = begin_child;
    jobs.weigh = weigh_frame;
    for (size_t i = 0; i < session->set.modules.count; i++)
        jobs.total_size += module_dwarf_size(session->set.modules.items[i]);
    if ((session->reading = calloc(1, sizeof *session->reading))) {
        *session->reading =
            (struct reading){&session->set, unspool_space_arch(request->space), .modules = session->modules.items,
                             .module_count = session->modules.count, .is_thorough = session->expression};
        dwarf_jobs_run(&jobs, request->flags & UNSPOOL_NAMES_ISOLATE);
        reading_end(session->reading);
    }
    session->lacked_memory |= !session->reading;
    free(session->reading);
    free(session->modules.items);
    dwarf_set_free(&session->set);
}

/* An answer is a u32 level, a u8 that is 1 for an argument, a name and a value. */
struct listing {
    const struct values_request *request;
    const struct activation *activation;
    struct answers *answers;
};

static bool answer_variable(void *context, struct die variable, unsigned level, bool is_argument)
{
    const struct listing *listing = context;
    if (is_argument ? !listing->request->wants_arguments : !listing->request->wants_locals)
        return true;
    struct answers *answers = listing->answers;
    struct contents contents;
    listing->activation->reading->steps = STEP_LIMIT;
    struct value value = variable_locate(listing->activation, variable, &contents);
    answers_add_number(answers, 4, level);
    answers_add_number(answers, 1, is_argument);
    answers_add_string(answers, die_inherited(variable, DW_AT_name).string);
    format_value(listing->activation, &value, &answers->bytes);
    answers_add_string(answers, NULL);
    return !answers->bytes.failed;
}

static enum status list_frame(void *context, size_t frame, struct answers *answers)
{
    struct session *session = context;
    if (session->request->frames[frame].is_wanted) {
        struct activation activation = activation_of(session, frame, answers);
        activation_visit_variables(&activation, answer_variable,
                                   &(struct listing){session->request, &activation, answers});
    }
    return STATUS_OK;
}

static void add_variables(struct session *session, size_t frame, struct span bytes)
{
    struct variables *variables = session->variables;
    size_t first_of_level = variables->list.count, arguments = 0;
    for (struct cursor answers = cursor_make(bytes, false); cursor_left(&answers);) {
        struct variable variable = {.frame = frame, .level = cursor_u32(&answers)};
        variable.is_argument = cursor_u8(&answers);
        variable.name = cursor_string(&answers);
        variable.value = answers_take_string(&answers);
        if (answers.failed || (session->lacked_memory |= !ARRAY_ADD(&variables->list, variable)))
            return;
        struct variable *all = variables->list.items;
        if (all[first_of_level].level != variable.level) {
            first_of_level = variables->list.count - 1;
            arguments = 0;
        }
        if (variable.is_argument) {
            struct variable *place = &all[first_of_level + arguments++];
            memmove(place + 1, place, (size_t)(&all[variables->list.count - 1] - place) * sizeof *place);
            *place = variable;
        }
    }
}

static void take_frame(void *context, size_t frame, struct buffer *bytes, enum status status, bool ended_child)
{
    struct session *session = context;
    struct module_dwarf *dwarf = dwarf_set_at(&session->set, session->request->frames[frame].lookup_pc);
    if (dwarf && (dwarf->is_broken = ended_child))
        module_warn(dwarf->module, "%s: its debug information could not all be read (%s), so values may be missing",
                    module_path(dwarf->module), status_text(status));
    if (!bytes->data)
        return;
    if (ARRAY_ADD(&session->variables->text, bytes->data)) {
        add_variables(session, frame, buffer_span(bytes));
    } else {
        session->lacked_memory = true;
        buffer_free(bytes);
    }
}

enum status values_read(const struct values_request *request, struct variables *variables)
{
    struct session session = {request, .variables = variables};
    run_session(&session, (struct dwarf_jobs){request->frame_count, .run = list_frame, .take = take_frame});
    return session.lacked_memory ? STATUS_NO_MEMORY : STATUS_OK;
}

/* The answer is a u8 that is 1 for a value, another for an address, that address, and the text. */
static enum status evaluate(void *context, size_t frame, struct answers *answers)
{
    struct session *session = context;
    struct activation activation = activation_of(session, frame, answers);
    struct evaluation evaluation = {0};
    session->reading->steps = STEP_LIMIT;
    answers_add_number(answers, 1, expression_evaluate(&activation, session->expression, &evaluation));
    answers_add_number(answers, 1, evaluation.has_address);
    answers_add_number(answers, 8, evaluation.address);
    answers_add_string(answers, evaluation.text.data);
    buffer_free(&evaluation.text);
    return STATUS_OK;
}

static void take_evaluation(void *context, size_t frame, struct buffer *bytes, enum status status, bool ended_child)
{
    (void)frame, (void)ended_child;
    struct session *session = context;
    struct evaluation *evaluation = session->evaluation;
    struct cursor answer = cursor_make(buffer_span(bytes), false);
    session->has_value = cursor_u8(&answer);
    evaluation->has_address = cursor_u8(&answer);
    evaluation->address = cursor_u64(&answer);
    buffer_add_string(&evaluation->text, cursor_string(&answer));
    session->has_value &= !answer.failed;
    if (answer.failed)
        buffer_printf(&evaluation->text, "the debug information could not be read (%s)", status_text(status));
    buffer_free(bytes);
}

bool values_evaluate(const struct values_request *request, const char *expression, struct evaluation *evaluation)
{
    struct session session = {request, .expression = expression, .evaluation = evaluation};
    run_session(&session, (struct dwarf_jobs){1, .run = evaluate, .take = take_evaluation});
    if (evaluation->text.size == 0)
        buffer_add_string(&evaluation->text, "out of memory");
    return session.has_value;
}

#else

void values_prepare(struct unspool_space *space, uint64_t address, unsigned flags)
{
    (void)space, (void)address, (void)flags;
}

enum status values_read(const struct values_request *request, struct variables *variables)
{
    (void)request, (void)variables;
    return STATUS_UNSUPPORTED;
}

bool values_evaluate(const struct values_request *request, const char *expression, struct evaluation *evaluation)
{
    (void)request, (void)expression;
    buffer_add_string(&evaluation->text, "this build has no libdwarf");
    return false;
}

#endif
