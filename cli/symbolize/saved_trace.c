#include "cli/symbolize/saved_trace.h"

#include "base/cleanup.h"
#include "cli/symbolize/saved_condition.h"
#include "cli/symbolize/saved_variables.h"
#include "target/spellings.h"

#include <string.h>
#include <strings.h>

enum {
    LEVEL_LIMIT = 1024,
    ANY_BIAS = 1, /* no module has it */
};

static const char too_many_threads[] = "it has more than 262144 threads";

static void read_pc_kind(struct json_reader *reader, void *into)
{
    const char *text = json_text(reader);
    bool *is_exact = into;
    *is_exact = text && strcasecmp(text, "exact") == 0;
    if (text && !*is_exact && strcasecmp(text, "return") != 0)
        json_fail(reader, "a frame has an unknown pc_kind");
}

static void read_method(struct json_reader *reader, void *into)
{
    const char *text = json_text(reader);
    if (text && !method_named(text, strlen(text), into))
        json_fail(reader, "a frame has an unknown method");
}

static void read_end(struct json_reader *reader, void *into)
{
    const char *text = json_text(reader);
    if (text && !end_named(text, strlen(text), into))
        json_fail(reader, "a thread has an unknown end");
}

struct entry {
    struct optional_number pc, lookup_pc, sp, cfa, offset, function_offset, function_start, line, column;
    bool is_exact, is_inlined, is_trampoline;
    enum unspool_method method;
    char *module, *function, *file;
    struct trace *trace;
    size_t level;
};

static void read_argument(struct json_reader *reader, void *entry)
{
    saved_variable_read(reader, ((struct entry *)entry)->trace, ((struct entry *)entry)->level, true);
}

static void read_local(struct json_reader *reader, void *entry)
{
    saved_variable_read(reader, ((struct entry *)entry)->trace, ((struct entry *)entry)->level, false);
}

static void read_tail_call(struct json_reader *reader, void *context)
{
    struct said {
        char *function, *file;
        struct optional_number line;
    } said = {0};
    static const struct json_member members[] = {
        {"function", json_read_string, offsetof(struct said, function), false},
        {"file", json_read_string, offsetof(struct said, file), false},
        {"line", json_read_number, offsetof(struct said, line), false},
        {0},
    };
    struct trace *trace = ((struct entry *)context)->trace;
    json_read_object(reader, members, &said);
    if (!ARRAY_ADD(&trace->tail_calls, (struct trace_tail_call){trace->frames.count, NULL, said.function, said.file,
                                                                (unsigned)said.line.value})) {
        free(said.function);
        free(said.file);
        json_fail(reader, json_no_memory);
    }
}

#define ENTRY(member) offsetof(struct entry, member)
static const struct json_member entry_members[] = {
    {"pc", json_read_address, ENTRY(pc), false},
    {"pc_kind", read_pc_kind, ENTRY(is_exact), false},
    {"sp", json_read_address, ENTRY(sp), false},
    {"cfa", json_read_address, ENTRY(cfa), false},
    {"method", read_method, ENTRY(method), false},
    {"inlined", json_read_flag, ENTRY(is_inlined), false},
    {"module", json_read_string, ENTRY(module), false},
    {"offset", json_read_address, ENTRY(offset), false},
    {"function", json_read_string, ENTRY(function), false},
    {"function_offset", json_read_address, ENTRY(function_offset), false},
    {"function_start", json_read_address, ENTRY(function_start), false},
    {"file", json_read_string, ENTRY(file), false},
    {"line", json_read_number, ENTRY(line), false},
    {"column", json_read_number, ENTRY(column), false},
    {"trampoline", json_read_flag, ENTRY(is_trampoline), false},
    {"args", read_argument, 0, true},
    {"locals", read_local, 0, true},
    {"tail_calls", read_tail_call, 0, true},
    {"lookup_pc", json_read_address, ENTRY(lookup_pc), false},
    {0},
};

struct saved_thread {
    struct saved_trace *saved;
    struct saved_site pending; /* the inline levels of a frame whose last entry is yet to come */
    struct optional_number tid, fault_address;
    char *name, *signal, *note, *end_detail;
    enum unspool_end end;
    struct unspool_damage damage;
    size_t recovered_count;
    struct thread_condition condition;
    ARRAY(uint64_t) group;
};

static void clear_site(struct saved_site *site)
{
    for (size_t i = 0; i < site->levels.count; i++) {
        free((char *)site->levels.items[i].function);
        free((char *)site->levels.items[i].file);
    }
    free(site->levels.items);
    free(site->module_path);
    *site = (struct saved_site){0};
}

static bool add_frame(struct saved_thread *thread, struct entry *entry)
{
    struct saved_trace *saved = thread->saved;
    uint64_t pc = entry->pc.value;
    struct unspool_frame frame = {.pc = pc,
                                  .lookup_pc =
                                      entry->lookup_pc.is_given ? entry->lookup_pc.value : pc - !entry->is_exact,
                                  .sp = entry->sp.value,
                                  .cfa = entry->cfa.value,
                                  .method = entry->method,
                                  .exact_pc = entry->is_exact,
                                  .has_sp = entry->sp.is_given,
                                  .has_cfa = entry->cfa.is_given,
                                  .is_trampoline = entry->is_trampoline};
    struct trace_site *site = trace_add_frame(&saved->trace, &frame);
    if (!site || site->index < saved->sites.count)
        return site;
    site->has_start = entry->function_start.is_given;
    site->function_start = entry->function_start.value;
    struct saved_site *first_seen = ARRAY_PUSH(&saved->sites);
    if (!first_seen)
        return false;
    *first_seen = TAKE(thread->pending, (struct saved_site){0});
    first_seen->module_path = TAKE(entry->module, NULL);
    first_seen->offset = entry->offset.value;
    first_seen->place = (struct unspool_place){first_seen->levels.items, first_seen->levels.count,
                                               pc - entry->function_offset.value, entry->function_offset.is_given};
    return true;
}

static void read_entry(struct json_reader *reader, void *context)
{
    struct saved_thread *thread = context;
    struct entry entry = {.trace = &thread->saved->trace, .level = thread->pending.levels.count};
    json_read_object(reader, entry_members, &entry);
    if (!entry.pc.is_given)
        json_fail(reader, "a frame has no pc");
    if (thread->pending.levels.count == LEVEL_LIMIT)
        json_fail(reader, "a frame has more than 1024 inlined calls");
    struct unspool_level *level = json_has_failed(reader) ? NULL : ARRAY_PUSH(&thread->pending.levels);
    if (level)
        *level = (struct unspool_level){.function = TAKE(entry.function, NULL),
                                        .file = TAKE(entry.file, NULL),
                                        .line = (unsigned)entry.line.value,
                                        .column = (unsigned)entry.column.value};
    if (!level || (!entry.is_inlined && !add_frame(thread, &entry)))
        json_fail(reader, json_no_memory);
    if (!entry.is_inlined)
        clear_site(&thread->pending);
    free(entry.module);
    free(entry.function);
    free(entry.file);
}

/* They are read after the certain frames, whatever the order of the members. */
static void read_recovered(struct json_reader *reader, void *context)
{
    struct saved_thread *thread = context;
    size_t before = thread->saved->trace.frames.count;
    read_entry(reader, thread);
    thread->recovered_count += thread->saved->trace.frames.count - before;
}

static void read_damage(struct json_reader *reader, void *into)
{
    struct said {
        char *kind;
        struct optional_number value, start, end;
    } said = {0};
    static const struct json_member members[] = {
        {"kind", json_read_string, offsetof(struct said, kind), false},
        {"value", json_read_address, offsetof(struct said, value), false},
        {"start", json_read_address, offsetof(struct said, start), false},
        {"end", json_read_address, offsetof(struct said, end), false},
        {0},
    };
    json_read_object(reader, members, &said);
    *(struct unspool_damage *)into = (struct unspool_damage){said.value.value, said.start.value, said.end.value,
                                                             said.kind && strcmp(said.kind, "frame-pointer") == 0, 0};
    free(said.kind);
}

static void read_group_member(struct json_reader *reader, void *context)
{
    struct saved_thread *thread = context;
    struct optional_number tid;
    json_read_number(reader, &tid);
    if (thread->group.count == TARGET_THREAD_LIMIT)
        json_fail(reader, too_many_threads);
    else if (!ARRAY_ADD(&thread->group, tid.value))
        json_fail(reader, json_no_memory);
}

#define THREAD(member) offsetof(struct saved_thread, member)
static const struct json_member thread_members[] = {
    {"tid", json_read_number, THREAD(tid), false},
    {"tids", read_group_member, 0, true},
    {"name", json_read_string, THREAD(name), false},
    {"signal", json_read_string, THREAD(signal), false},
    {"fault_address", json_read_address, THREAD(fault_address), false},
    {"note", json_read_string, THREAD(note), false},
    {"state", saved_state_read, THREAD(condition), false},
    {"priority", saved_priority_read, THREAD(condition), false},
    {"stack", saved_stack_read, THREAD(condition), false},
    {"cause", saved_cause_read, THREAD(condition), false},
    {"waits", saved_wait_read, THREAD(condition), false},
    {"end", read_end, THREAD(end), false},
    {"end_detail", json_read_string, THREAD(end_detail), false},
    {"frames", read_entry, 0, true},
    {"damage", read_damage, THREAD(damage), false},
    {"recovered", read_recovered, 0, true},
    {0},
};

/* The threads of a group share their frames. */
static bool add_thread(const struct saved_thread *thread, uint64_t tid, struct trace_stack frames)
{
    struct saved_trace *saved = thread->saved;
    const struct options *options = saved->trace.options;
    if (!request_selects_thread(&options->target, tid) ||
        !options_select_name(options, thread->name ? thread->name : ""))
        return true;
    struct thread_snapshot *added = process_add_snapshot(saved->target->processes, tid);
    struct trace_stack *stack = added ? trace_add_stack(&saved->trace, added) : NULL;
    if (!stack)
        return false;
    snprintf(added->name, sizeof added->name, "%s", thread->name && tid == thread->tid.value ? thread->name : "");
    snprintf(added->signal, sizeof added->signal, "%s", thread->signal ? thread->signal : "");
    snprintf(added->note, sizeof added->note, "%s", thread->note ? thread->note : "");
    added->condition = thread->condition;
    added->fault_address = thread->fault_address.value;
    added->has_fault_address = thread->fault_address.is_given;
    stack->first_frame = frames.first_frame;
    stack->frame_count = frames.frame_count;
    trace_mark_recovered(stack, frames.frame_count - thread->recovered_count);
    stack->damage = thread->damage;
    stack->end = thread->end;
    stack->end_detail = thread->end_detail ? strdup(thread->end_detail) : NULL;
    return true;
}

struct document {
    struct saved_trace *saved;
    struct optional_number schema, pid;
    char *arch;
};

/* It is read first, since another schema may give the other members other meanings. */
static void read_schema(struct json_reader *reader, void *into)
{
    json_read_number(reader, into);
    if (((struct optional_number *)into)->value != 1)
        json_fail(reader, "this program reads only schema 1");
}

static void read_thread(struct json_reader *reader, void *context)
{
    struct saved_thread thread = {.saved = ((struct document *)context)->saved};
    struct trace *trace = &thread.saved->trace;
    if (!trace_add_stack(trace, 0)) {
        json_fail(reader, json_no_memory);
        return;
    }
    json_read_object(reader, thread_members, &thread);
    struct trace_stack frames = trace->stacks.items[--trace->stacks.count];
    if (trace->stacks.count + MAX(thread.group.count, 1) > TARGET_THREAD_LIMIT)
        json_fail(reader, too_many_threads);
    bool ok = !json_has_failed(reader) && add_thread(&thread, thread.tid.value, frames);
    for (size_t i = 0; ok && i < thread.group.count; i++)
        ok = thread.group.items[i] == thread.tid.value || add_thread(&thread, thread.group.items[i], frames);
    if (!ok)
        json_fail(reader, json_no_memory);
    clear_site(&thread.pending);
    free(thread.name);
    free(thread.signal);
    free(thread.note);
    free(thread.end_detail);
    free(thread.group.items);
}

static void read_module(struct json_reader *reader, void *context)
{
    struct saved_trace *saved = ((struct document *)context)->saved;
    struct module {
        char *path, *build_id;
        struct optional_number load_bias;
    } module = {0};
    static const struct json_member members[] = {
        {"path", json_read_string, offsetof(struct module, path), false},
        {"build_id", json_read_string, offsetof(struct module, build_id), false},
        {"load_bias", json_read_address, offsetof(struct module, load_bias), false},
        {0},
    };
    json_read_object(reader, members, &module);
    if (module.path && !trace_add_module(&saved->trace, module.path, module.build_id, module.load_bias.value))
        json_fail(reader, json_no_memory);
    free(module.path);
    free(module.build_id);
}

static void read_command_word(struct json_reader *reader, void *context)
{
    struct buffer *command = &((struct document *)context)->saved->trace.command;
    const char *word = json_text(reader);
    if (word)
        buffer_add(command, word, strlen(word) + 1);
    if (command->failed)
        json_fail(reader, json_no_memory);
}

static void read_warning(struct json_reader *reader, void *context)
{
    struct saved_trace *saved = ((struct document *)context)->saved;
    const char *text = json_text(reader);
    if (text)
        target_warn(saved->target, "%s", text);
}

static uint64_t module_key(const char *path, uint64_t load_bias)
{
    return hash_bytes(load_bias, path, strlen(path));
}

/* One file can be loaded twice, so a module is known by its path and its load bias together. */
static bool find_modules(struct saved_trace *saved)
{
    struct trace *trace = &saved->trace;
    struct map modules = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < trace->modules.count; i++) {
        struct trace_module *module = trace->modules.items[i];
        ok = map_put(&modules, module_key(module->path, arch_wrap(saved->arch, module->load_bias)), module) &&
             map_put(&modules, module_key(module->path, ANY_BIAS), module);
    }
    for (size_t i = 0; ok && i < trace->sites.count; i++) {
        const struct saved_site *said = &saved->sites.items[i];
        struct trace_site *site = trace->sites.items[i];
        const char *path = said->module_path;
        if (path &&
            !(site->module = map_get(&modules, module_key(path, arch_wrap(saved->arch, site->pc - said->offset)))))
            site->module = map_get(&modules, module_key(path, ANY_BIAS));
    }
    map_free(&modules);
    return ok;
}

void saved_trace_read(struct saved_trace *saved, struct json_reader *reader)
{
    static const struct json_member members[] = {
        {"schema", read_schema, offsetof(struct document, schema), false},
        {"arch", json_read_string, offsetof(struct document, arch), false},
        {"pid", json_read_number, offsetof(struct document, pid), false},
        {"command", read_command_word, 0, true},
        {"warnings", read_warning, 0, true},
        {"modules", read_module, 0, true},
        {"threads", read_thread, 0, true},
        {0},
    };
    struct document document = {.saved = saved};
    json_read_document(reader, members, &document);
    AUTO_FREE char *arch = document.arch;
    saved->target->processes->pid = (int)document.pid.value;
    saved->arch = arch ? arch_by_name(arch) : NULL;
    if (!document.schema.is_given)
        json_fail(reader, "it has no schema");
    if (!saved->arch && saved->trace.frames.count)
        json_fail(reader, "its CPU is not one that this build knows");
    if (!json_has_failed(reader) && saved->arch && !find_modules(saved))
        json_fail(reader, json_no_memory);
}

void saved_trace_free(struct saved_trace *saved)
{
    trace_free(&saved->trace);
    command_close_target(saved->target);
    for (size_t i = 0; i < saved->sites.count; i++)
        clear_site(&saved->sites.items[i]);
    free(saved->sites.items);
}
