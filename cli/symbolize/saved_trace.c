#include "cli/symbolize/saved_trace.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <string.h>

enum {
    LEVEL_LIMIT = 1024,
    METHOD_COUNT = UNSPOOL_METHOD_BAD_CALL + 1,
    END_COUNT = UNSPOOL_END_LOOP + 1,
};

static const char no_memory[] = "out of memory";

struct number {
    uint64_t value;
    bool is_known;
};

/* How one member of an object is read into a structure. */
struct member {
    const char *key;
    void (*read)(struct json_reader *reader, void *into);
    size_t offset;
};

static void read_object(struct json_reader *reader, const struct member *members, void *into)
{
    if (!json_enter(reader, '{'))
        return;
    for (const char *key; (key = json_next_member(reader));) {
        const struct member *member = members;
        while (member->key && strcmp(member->key, key) != 0)
            member++;
        if (member->key)
            member->read(reader, (char *)into + member->offset);
        else
            json_skip(reader);
    }
}

static void read_array(struct json_reader *reader, void (*read_item)(struct json_reader *, void *), void *context)
{
    if (json_enter(reader, '['))
        while (json_next_item(reader))
            read_item(reader, context);
}

static void read_in_base(struct json_reader *reader, struct number *number, unsigned base)
{
    const char *text = json_scalar(reader);
    *number = (struct number){.is_known = text};
    if (text && !text_parse_number(text, base, &number->value))
        json_fail(reader, "a number or an address is malformed");
}

static void read_number(struct json_reader *reader, void *into)
{
    read_in_base(reader, into, 10);
}

static void read_address(struct json_reader *reader, void *into)
{
    read_in_base(reader, into, 16);
}

static void read_flag(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    *(bool *)into = text && strcmp(text, "true") == 0;
}

static void read_string(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    char **string = into;
    free(*string);
    *string = text ? strdup(text) : NULL;
    if (text && !*string)
        json_fail(reader, no_memory);
}

static void read_pc_kind(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    *(bool *)into = text && strcmp(text, "exact") == 0;
}

static void read_method(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    enum unspool_method *method = into;
    for (*method = 0; text && (int)*method < METHOD_COUNT; ++*method)
        if (strcmp(text, unspool_method_name(*method)) == 0)
            return;
    json_fail(reader, "a frame has an unknown method");
}

static void read_end(struct json_reader *reader, void *into)
{
    const char *text = json_scalar(reader);
    for (enum unspool_end end = UNSPOOL_END_OUTERMOST; text && (int)end < END_COUNT; end++)
        if (strcmp(text, unspool_end_name(end)) == 0)
            *(enum unspool_end *)into = end;
}

struct entry {
    struct number pc, lookup_pc, sp, cfa, offset, function_offset, line, column;
    bool is_exact, is_inlined, is_trampoline;
    enum unspool_method method;
    char *module, *function, *file;
};

#define ENTRY(member) offsetof(struct entry, member)
static const struct member entry_members[] = {
    {"pc", read_address, ENTRY(pc)},
    {"pc_kind", read_pc_kind, ENTRY(is_exact)},
    {"sp", read_address, ENTRY(sp)},
    {"cfa", read_address, ENTRY(cfa)},
    {"method", read_method, ENTRY(method)},
    {"inlined", read_flag, ENTRY(is_inlined)},
    {"module", read_string, ENTRY(module)},
    {"offset", read_address, ENTRY(offset)},
    {"function", read_string, ENTRY(function)},
    {"function_offset", read_address, ENTRY(function_offset)},
    {"file", read_string, ENTRY(file)},
    {"line", read_number, ENTRY(line)},
    {"column", read_number, ENTRY(column)},
    {"trampoline", read_flag, ENTRY(is_trampoline)},
    {"lookup_pc", read_address, ENTRY(lookup_pc)},
    {0},
};

struct thread {
    struct saved_trace *saved;
    struct saved_site pending; /* the inline levels of a frame whose last entry is yet to come */
    struct number tid, fault_address;
    char *name, *signal, *note, *end_detail;
    enum unspool_end end;
    ARRAY(struct number) group;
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

static bool add_frame(struct thread *thread, struct entry *entry)
{
    struct saved_trace *saved = thread->saved;
    uint64_t pc = entry->pc.value;
    struct unspool_frame frame = {.pc = pc,
                                  .lookup_pc =
                                      entry->lookup_pc.is_known ? entry->lookup_pc.value : pc - !entry->is_exact,
                                  .sp = entry->sp.value,
                                  .cfa = entry->cfa.value,
                                  .method = entry->method,
                                  .exact_pc = entry->is_exact,
                                  .has_sp = entry->sp.is_known,
                                  .has_cfa = entry->cfa.is_known,
                                  .is_trampoline = entry->is_trampoline};
    const struct trace_site *site = trace_add_frame(&saved->trace, &frame);
    if (!site || site->index < saved->sites.count)
        return site;
    struct saved_site *first_seen = ARRAY_PUSH(&saved->sites);
    if (!first_seen)
        return false;
    *first_seen = TAKE(thread->pending, (struct saved_site){0});
    first_seen->module_path = TAKE(entry->module, NULL);
    first_seen->offset = entry->offset.value;
    first_seen->place = (struct unspool_place){first_seen->levels.items, first_seen->levels.count,
                                               pc - entry->function_offset.value, entry->function_offset.is_known};
    return true;
}

static void read_entry(struct json_reader *reader, void *context)
{
    struct thread *thread = context;
    struct entry entry = {0};
    read_object(reader, entry_members, &entry);
    if (!entry.pc.is_known)
        json_fail(reader, "a frame has no pc");
    if (thread->pending.levels.count == LEVEL_LIMIT)
        json_fail(reader, "a frame has too many inlined calls");
    struct unspool_level *level = reader->error ? NULL : ARRAY_PUSH(&thread->pending.levels);
    if (level)
        *level = (struct unspool_level){.function = TAKE(entry.function, NULL),
                                        .file = TAKE(entry.file, NULL),
                                        .line = (unsigned)entry.line.value,
                                        .column = (unsigned)entry.column.value};
    if (!level || (!entry.is_inlined && !add_frame(thread, &entry)))
        json_fail(reader, no_memory);
    if (!entry.is_inlined)
        clear_site(&thread->pending);
    free(entry.module);
    free(entry.function);
    free(entry.file);
}

static void read_entries(struct json_reader *reader, void *thread)
{
    read_array(reader, read_entry, thread);
}

static void read_group_member(struct json_reader *reader, void *context)
{
    struct thread *thread = context;
    struct number *tid = ARRAY_PUSH(&thread->group);
    if (tid)
        read_number(reader, tid);
    else
        json_fail(reader, no_memory);
}

static void read_group(struct json_reader *reader, void *thread)
{
    read_array(reader, read_group_member, thread);
}

#define THREAD(member) offsetof(struct thread, member)
static const struct member thread_members[] = {
    {"tid", read_number, THREAD(tid)},
    {"tids", read_group, 0},
    {"name", read_string, THREAD(name)},
    {"signal", read_string, THREAD(signal)},
    {"fault_address", read_address, THREAD(fault_address)},
    {"note", read_string, THREAD(note)},
    {"end", read_end, THREAD(end)},
    {"end_detail", read_string, THREAD(end_detail)},
    {"frames", read_entries, 0},
    {0},
};

/* The threads of a group share their frames. */
static bool add_thread(const struct thread *thread, uint64_t tid, struct trace_stack frames)
{
    struct saved_trace *saved = thread->saved;
    const struct options *options = saved->trace.options;
    if (options->has_thread && tid != options->thread)
        return true;
    struct source_thread *added = source_add_thread(&saved->source, tid);
    struct trace_stack *stack = added ? trace_add_stack(&saved->trace, saved->source.threads.count - 1) : NULL;
    if (!stack)
        return false;
    snprintf(added->name, sizeof added->name, "%s", thread->name && tid == thread->tid.value ? thread->name : "");
    snprintf(added->signal, sizeof added->signal, "%s", thread->signal ? thread->signal : "");
    snprintf(added->note, sizeof added->note, "%s", thread->note ? thread->note : "");
    added->fault_address = thread->fault_address.value;
    added->has_fault_address = thread->fault_address.is_known;
    stack->first_frame = frames.first_frame;
    stack->frame_count = frames.frame_count;
    stack->end = thread->end;
    stack->end_detail = thread->end_detail ? strdup(thread->end_detail) : NULL;
    return true;
}

static void read_thread(struct json_reader *reader, void *context)
{
    struct thread thread = {.saved = context, .end = UNSPOOL_END_NO_METHOD};
    struct trace *trace = &thread.saved->trace;
    if (!trace_add_stack(trace, 0)) {
        json_fail(reader, no_memory);
        return;
    }
    read_object(reader, thread_members, &thread);
    struct trace_stack frames = trace->stacks.items[--trace->stacks.count];
    bool ok = add_thread(&thread, thread.tid.value, frames);
    for (size_t i = 0; ok && i < thread.group.count; i++)
        ok =
            thread.group.items[i].value == thread.tid.value || add_thread(&thread, thread.group.items[i].value, frames);
    if (!ok)
        json_fail(reader, no_memory);
    clear_site(&thread.pending);
    free(thread.name);
    free(thread.signal);
    free(thread.note);
    free(thread.end_detail);
    free(thread.group.items);
}

static void read_module(struct json_reader *reader, void *context)
{
    struct saved_trace *saved = context;
    struct module {
        char *path, *build_id;
        struct number load_bias;
    } module = {0};
    static const struct member members[] = {
        {"path", read_string, offsetof(struct module, path)},
        {"build_id", read_string, offsetof(struct module, build_id)},
        {"load_bias", read_address, offsetof(struct module, load_bias)},
        {0},
    };
    read_object(reader, members, &module);
    if (module.path && !trace_add_module(&saved->trace, module.path, module.build_id, module.load_bias.value))
        json_fail(reader, no_memory);
    free(module.path);
    free(module.build_id);
}

static void read_warning(struct json_reader *reader, void *context)
{
    struct saved_trace *saved = context;
    const char *text = json_scalar(reader);
    if (text)
        source_warn(&saved->source, "%s", text);
}

struct document {
    struct saved_trace *saved;
    struct number schema, pid;
    char *arch;
};

static void read_warnings(struct json_reader *reader, void *document)
{
    read_array(reader, read_warning, ((struct document *)document)->saved);
}

static void read_modules(struct json_reader *reader, void *document)
{
    read_array(reader, read_module, ((struct document *)document)->saved);
}

static void read_threads(struct json_reader *reader, void *document)
{
    read_array(reader, read_thread, ((struct document *)document)->saved);
}

/* One file can be loaded twice, so the load bias decides among those with the right path. */
static const struct trace_module *module_for(const struct saved_trace *saved, const struct trace_site *site)
{
    const struct saved_site *said = &saved->sites.items[site->index];
    const struct trace_module *found = NULL;
    for (size_t i = 0; said->module_path && i < saved->trace.modules.count; i++) {
        const struct trace_module *module = saved->trace.modules.items[i];
        if (strcmp(module->path, said->module_path) == 0 &&
            (!found || arch_wrap(saved->arch, module->load_bias + said->offset) == site->pc))
            found = module;
    }
    return found;
}

void saved_trace_read(struct saved_trace *saved, struct json_reader *reader)
{
    static const struct member members[] = {
        {"schema", read_number, offsetof(struct document, schema)},
        {"arch", read_string, offsetof(struct document, arch)},
        {"pid", read_number, offsetof(struct document, pid)},
        {"warnings", read_warnings, 0},
        {"modules", read_modules, 0},
        {"threads", read_threads, 0},
        {0},
    };
    struct document document = {.saved = saved};
    read_object(reader, members, &document);
    AUTO_FREE char *arch = document.arch;
    saved->source.pid = (int)document.pid.value;
    saved->arch = arch ? arch_by_name(arch) : NULL;
    if (document.schema.value != 1)
        json_fail(reader, document.schema.is_known ? "its schema is not 1" : "it has no schema");
    if (!saved->arch && saved->trace.frames.count)
        json_fail(reader, "its CPU is not one that this build knows");
    for (size_t i = 0; !reader->error && i < saved->trace.sites.count; i++)
        saved->trace.sites.items[i]->module = module_for(saved, saved->trace.sites.items[i]);
}

void saved_trace_free(struct saved_trace *saved)
{
    trace_free(&saved->trace);
    source_close(&saved->source);
    for (size_t i = 0; i < saved->sites.count; i++)
        clear_site(&saved->sites.items[i]);
    free(saved->sites.items);
}
