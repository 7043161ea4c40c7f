#include <unspool/names.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/map.h"
#include "unwind/modules/debug_files.h"
#include "unwind/symbols/call_lookup.h"
#include "unwind/symbols/call_sites.h"
#include "unwind/symbols/function_name.h"

#include <string.h>

struct entry {
    uint64_t address;
    struct unspool_module *module;
    struct unspool_place place;
    struct unspool_level only_level;
};

struct call {
    uint64_t callee;
    uint64_t caller;
    struct unspool_call facts;
    struct unspool_place twin;
};

struct unspool_names {
    struct unspool_space *space;
    unsigned flags;
    struct unspool_download_observer observer;
    struct map entries; /* by address */
    struct map calls;   /* by a hash of both addresses; a collision takes the next key */
    ARRAY(struct entry *) pending;
    ARRAY(struct call *) pending_calls;
    ARRAY(void *) owned; /* entries, calls, strings and levels */
    bool lacked_memory;
};

struct unspool_names *unspool_names_create(struct unspool_space *space, unsigned flags)
{
    struct unspool_names *names = calloc(1, sizeof *names);
    if (names)
        *names = (struct unspool_names){.space = space, .flags = flags};
    return names;
}

void unspool_names_destroy(struct unspool_names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < names->owned.count; i++)
        free(names->owned.items[i]);
    map_free(&names->entries);
    map_free(&names->calls);
    free(names->pending.items);
    free(names->pending_calls.items);
    free(names->owned.items);
    free(names);
}

void unspool_names_observe(struct unspool_names *names, const struct unspool_download_observer *observer)
{
    names->observer = *observer;
}

/* Takes over memory from malloc, or NULL if that failed. */
static void *own(struct unspool_names *names, void *memory)
{
    if (memory && ARRAY_ADD(&names->owned, memory))
        return memory;
    free(memory);
    names->lacked_memory = true;
    return NULL;
}

static struct entry *add_entry(struct unspool_names *names, uint64_t address)
{
    struct entry *entry = own(names, calloc(1, sizeof *entry));
    if (!entry || !map_put(&names->entries, address, entry))
        return NULL;
    entry->address = address;
    entry->place = (struct unspool_place){.levels = &entry->only_level, .level_count = 1};
    return entry;
}

enum unspool_status unspool_names_add(struct unspool_names *names, uint64_t address)
{
    if (map_get(&names->entries, address))
        return UNSPOOL_OK;
    struct entry *entry = add_entry(names, address);
    if (entry && ARRAY_ADD(&names->pending, entry))
        return UNSPOOL_OK;
    map_remove(&names->entries, address);
    return UNSPOOL_NO_MEMORY;
}

/* Sets `key` to the call's own, or to a free one. */
static struct call *find_call(const struct unspool_names *names, uint64_t callee, uint64_t caller, uint64_t *key)
{
    struct call *call;
    for (*key = callee ^ (uint64_t)hash_u64(caller) << 24; (call = map_get(&names->calls, *key)); ++*key)
        if (call->callee == callee && call->caller == caller)
            break;
    return call;
}

enum unspool_status unspool_names_add_call(struct unspool_names *names, uint64_t callee, uint64_t caller)
{
    uint64_t key;
    if (find_call(names, callee, caller, &key))
        return UNSPOOL_OK;
    struct call *call = own(names, calloc(1, sizeof *call));
    if (!call || unspool_names_add(names, callee) != UNSPOOL_OK || unspool_names_add(names, caller) != UNSPOOL_OK)
        return UNSPOOL_NO_MEMORY;
    *call = (struct call){.callee = callee, .caller = caller};
    return map_put(&names->calls, key, call) && ARRAY_ADD(&names->pending_calls, call) ? UNSPOOL_OK : UNSPOOL_NO_MEMORY;
}

const struct unspool_place *unspool_names_place(const struct unspool_names *names, uint64_t address)
{
    static const struct unspool_level unknown_level;
    static const struct unspool_place unknown = {.levels = &unknown_level, .level_count = 1};
    const struct entry *entry = map_get(&names->entries, address);
    return entry ? &entry->place : &unknown;
}

const struct unspool_call *unspool_names_call(const struct unspool_names *names, uint64_t callee, uint64_t caller)
{
    const struct call *call = find_call(names, callee, caller, &(uint64_t){0});
    return call && call->facts.callee ? &call->facts : NULL;
}

static const char *readable_name(struct unspool_names *names, const char *symbol)
{
    char *readable = unspool_demangle(symbol);
    return own(names, readable ? readable : strdup(symbol));
}

static void name_from_symbols(struct unspool_names *names, struct entry *entry)
{
    struct unspool_symbol symbol;
    if (unspool_space_symbol(names->space, entry->address, &symbol) != UNSPOOL_OK)
        return;
    entry->only_level.function = readable_name(names, symbol.name);
    entry->place.symbol_start = symbol.start;
    entry->place.has_symbol = true;
}

/* One piece of work for a reader of DWARF: a module's addresses, or calls that it makes. */
struct job {
    struct module_dwarf *dwarf;
    struct entry **entries;
    struct call **calls;
    size_t count;
};

struct resolution {
    struct unspool_names *names;
    struct dwarf_set set;
    ARRAY(struct job) jobs;
};

#ifdef HAVE_LIBDWARF

/* The symbol is the name that people know a function by: DWARF may have an internal alias. But where there are several,
 * the others may be functions that a linker folded into this one, and they have other lines. */
static const char *symbol_for(struct unspool_names *names, const struct entry *entry, const char *function)
{
    const char *best = entry->only_level.function, *all[SYMBOL_ALIAS_LIMIT];
    if (!best || !function || !entry->module || symbol_names_function(best, function) ||
        function_name_is_reserved(function))
        return best;
    bool has_others = false;
    for (size_t i = 1, count = module_symbol_names_at(entry->module, entry->address, all); i < count; i++) {
        const char *other = readable_name(names, all[i]);
        if (other && symbol_names_function(other, function))
            return other;
        has_others |= other && strcmp(other, best) != 0;
    }
    return has_others ? function : best;
}

/* A compiler's copy, such as "parse.isra.0" or "parse() [clone .cold]", is better known by the name in the source. */
static void choose_physical_name(struct unspool_names *names, const struct entry *entry, struct unspool_place *place,
                                 struct unspool_level *level)
{
    const char *symbol = symbol_for(names, entry, level->function);
    if (!symbol)
        return;
    size_t length = level->function ? strlen(level->function) : 0;
    const char *suffix = length && strncmp(symbol, level->function, length) == 0 ? symbol + length : "";
    if (suffix[0] != '.' && strncmp(suffix, " [clone .", strlen(" [clone .")) != 0)
        level->function = symbol;
    else if (strstr(suffix, ".cold") || strstr(suffix, ".part"))
        place->has_symbol = false; /* an offset would not be from the start of that function */
}

/* A tail call's address is new. */
static struct entry *entry_for(struct unspool_names *names, uint64_t address)
{
    struct entry *entry = map_get(&names->entries, address);
    if (!entry && (entry = add_entry(names, address))) {
        entry->module = unspool_space_module_at(names->space, address);
        name_from_symbols(names, entry);
    }
    return entry;
}

/* It is the place of an address, or else that of `call`'s callee. */
static void read_place(struct unspool_names *names, struct cursor *answers, struct call *call)
{
    uint64_t address = cursor_u64(answers);
    uint32_t count = cursor_u32(answers);
    answers->failed |= count == 0 || count > INLINE_DEPTH_LIMIT;
    struct entry *entry = answers->failed ? NULL : entry_for(names, address);
    struct unspool_level *levels = entry ? own(names, calloc(count, sizeof *levels)) : NULL;
    answers->failed |= !levels;
    for (uint32_t i = 0; levels && i < count; i++) {
        levels[i].line = cursor_u32(answers);
        levels[i].column = cursor_u32(answers);
        levels[i].function = answers_take_string(answers);
        levels[i].file = answers_take_string(answers);
    }
    if (!levels || answers->failed)
        return;
    struct unspool_place *place = call ? &call->twin : &entry->place;
    *place = (struct unspool_place){levels, count, entry->place.symbol_start, entry->place.has_symbol};
    choose_physical_name(names, entry, place, &levels[count - 1]);
    if (call) {
        call->facts.callee = place;
        call->facts.is_twin = true;
    }
}

static struct call *read_call(struct unspool_names *names, struct cursor *answers)
{
    uint64_t callee = cursor_u64(answers);
    struct call *call = find_call(names, callee, cursor_u64(answers), &(uint64_t){0});
    uint32_t count = cursor_u32(answers);
    uint64_t *jumps = call && count <= TAIL_CALL_LIMIT ? own(names, calloc(count + 1, sizeof *jumps)) : NULL;
    answers->failed |= !jumps;
    for (uint32_t i = 0; jumps && i < count; i++)
        entry_for(names, jumps[i] = cursor_u64(answers));
    if (jumps && !answers->failed)
        call->facts = (struct unspool_call){unspool_names_place(names, callee), jumps, count, false};
    return call;
}

/* The places keep pointers into `bytes`. False if those are cut short. */
static bool read_answers(struct unspool_names *names, struct unspool_module *module, struct span bytes)
{
    struct cursor answers = cursor_make(bytes, false);
    for (struct call *call = NULL; cursor_left(&answers);) {
        enum answer_kind kind = cursor_u8(&answers);
        if (kind == ANSWER_CALL)
            call = read_call(names, &answers);
        else if (kind == ANSWER_MISSING_SPLIT)
            module_warn(module, "%s is missing or from another build, so inlined calls are left out",
                        cursor_string(&answers));
        else
            read_place(names, &answers, kind == ANSWER_TWIN ? call : NULL);
    }
    return !answers.failed;
}

static void begin_child(void *context)
{
    dwarf_set_read_recklessly(&((struct resolution *)context)->set);
}

static uint64_t weigh_job(void *context, size_t index, size_t *questions)
{
    const struct job *job = &((struct resolution *)context)->jobs.items[index];
    *questions = job->count;
    return module_dwarf_size(job->dwarf);
}

static enum status run_job(void *context, size_t index, struct answers *answers)
{
    struct resolution *resolution = context;
    const struct job *job = &resolution->jobs.items[index];
    for (size_t i = 0; job->calls && i < job->count; i++)
        call_lookup(&resolution->set, job->calls[i]->callee, job->calls[i]->caller, answers);
    if (job->calls)
        return STATUS_OK;
    AUTO_FREE uint64_t *addresses = calloc(job->count, sizeof *addresses);
    if (!addresses)
        return STATUS_NO_MEMORY;
    for (size_t i = 0; i < job->count; i++)
        addresses[i] = module_dwarf_file_address(job->dwarf, job->entries[i]->address);
    source_lookup(job->dwarf, addresses, job->count, answers);
    return job->dwarf->trouble;
}

static void take_job(void *context, size_t index, struct buffer *answers, enum status status, bool ended_child)
{
    struct resolution *resolution = context;
    struct unspool_names *names = resolution->names;
    const struct job *job = &resolution->jobs.items[index];
    struct unspool_module *module = job->dwarf->module;
    job->dwarf->is_broken |= ended_child;
    names->lacked_memory |= answers->failed;
    struct span bytes = {answers->data ? own(names, answers->data) : NULL, answers->size};
    if (bytes.data && !read_answers(names, module, bytes) && status == STATUS_OK)
        status = STATUS_CORRUPT;
    if (status != STATUS_OK && !names->lacked_memory)
        module_warn(module, "%s: its debug information could not all be read (%s), so %s may be missing",
                    module_path(module), status_text(status), job->calls ? "tail calls" : "lines");
}

static int compare_calls(const void *left, const void *right)
{
    const struct call *a = *(struct call *const *)left, *b = *(struct call *const *)right;
    return (a->caller > b->caller) - (a->caller < b->caller);
}

static struct unspool_module *module_of(const struct unspool_names *names, uint64_t address)
{
    return ((const struct entry *)map_get(&names->entries, address))->module;
}

static void add_job(struct resolution *resolution, struct unspool_module *module, struct job job)
{
    struct unspool_names *names = resolution->names;
    if (!module || !(names->flags & UNSPOOL_NAMES_SOURCE) || !module_dwarf_image(module, names->flags))
        return;
    job.dwarf = dwarf_set_add(&resolution->set, module, names->flags);
    names->lacked_memory |= !job.dwarf || !ARRAY_ADD(&resolution->jobs, job);
}

static void add_call_jobs(struct resolution *resolution)
{
    struct unspool_names *names = resolution->names;
    struct call **calls = names->pending_calls.items;
    size_t count = names->pending_calls.count;
    if (count)
        qsort(calls, count, sizeof *calls, compare_calls);
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct unspool_module *module = module_of(names, calls[first]->caller);
        while (end < count && module_of(names, calls[end]->caller) == module)
            end++;
        add_job(resolution, module, (struct job){.calls = calls + first, .count = end - first});
    }
}

static void read_dwarf(struct resolution *resolution)
{
    add_call_jobs(resolution);
    struct dwarf_jobs jobs = {resolution->jobs.count, resolution,     .begin_child = begin_child,
                              .weigh = weigh_job,     .run = run_job, .take = take_job};
    for (size_t i = 0; i < resolution->set.modules.count; i++) {
        struct module_dwarf *dwarf = resolution->set.modules.items[i];
        jobs.total_size += module_dwarf_size(dwarf);
        /* What a child decompresses is lost with it, and a file that is read twice is likely to be read again. */
        if (image_count_reading(dwarf->main_file.image) == 1)
            module_dwarf_decompress(dwarf, false);
    }
    dwarf_jobs_run(&jobs, resolution->names->flags & UNSPOOL_NAMES_ISOLATE);
    dwarf_set_free(&resolution->set);
    free(resolution->jobs.items);
}

#else

static void add_job(struct resolution *resolution, struct unspool_module *module, struct job job)
{
    (void)resolution, (void)module, (void)job;
}

static void read_dwarf(struct resolution *resolution)
{
    (void)resolution;
}

#endif

static void resolve_in_module(struct resolution *resolution, struct entry **entries, size_t count)
{
    struct unspool_names *names = resolution->names;
    struct unspool_module *module = entries[0]->module;
    if (module) {
        debug_files_observe(module, names->observer.progress ? &names->observer : NULL);
        /* This comes first, since a debug file that is downloaded has symbols too. */
        module_dwarf_image(module, names->flags);
        add_job(resolution, module, (struct job){.entries = entries, .count = count});
        debug_files_observe(module, NULL);
    }
    for (size_t i = 0; i < count; i++)
        name_from_symbols(names, entries[i]);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left;
    const struct entry *b = *(struct entry *const *)right;
    return (a->address > b->address) - (a->address < b->address);
}

enum unspool_status unspool_names_resolve(struct unspool_names *names)
{
    struct resolution resolution = {names, .set.space = names->space};
    struct entry **entries = names->pending.items;
    size_t count = TAKE(names->pending.count, 0);
    if (count)
        qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++)
        entries[i]->module = unspool_space_module_at(names->space, entries[i]->address);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end]->module == entries[first]->module)
            end++;
        resolve_in_module(&resolution, entries + first, end - first);
    }
    read_dwarf(&resolution);
    names->pending_calls.count = 0;
    return TAKE(names->lacked_memory, false) ? UNSPOOL_NO_MEMORY : UNSPOOL_OK;
}
