/* The questions that the walk asks of the emulator. */
#include "unwind/emulate/run.h"
#include "unwind/tables/tables.h"

#include <string.h>

enum {
    QUESTION_FUEL = 2000000, /* instructions, over every run that one question starts */
    ENTRY_POINT_REACH = 1024,
    REFERENCE_CAPACITY = 8192,
    SAME_NAME_LIMIT = 16,
};

void emulator_begin(struct emulator *emulator, struct code_reader *code, struct site_cache *cache,
                    struct arena *scratch)
{
    *emulator = (struct emulator){.code = code, .cache = cache, .scratch = scratch, .function_at = function_by_symbol};
    scratch->size = MIN(scratch->size, (size_t)UINT32_MAX);
    emulator->references.capacity =
        (uint32_t)MIN((size_t)REFERENCE_CAPACITY, scratch->size / 32 / sizeof(struct reference));
    emulator->references.items = ARENA_NEW(scratch, struct reference, emulator->references.capacity);
    emulator->older_references = emulator->references;
    emulator->older_references.items = ARENA_NEW(scratch, struct reference, emulator->references.capacity);
    emulator->candidates = ARENA_NEW(scratch, uint64_t, CANDIDATE_LIMIT);
    emulator->scratch_floor = scratch->used;
}

static struct function function_from_symbol(const struct unspool_arch *arch, const struct module_function *symbol,
                                            uint32_t mode)
{
    struct code_point start = arch_code_pointer(arch, symbol->pointer, mode);
    return (struct function){start, symbol->size ? start.address + symbol->size : 0, symbol->name, arch->link, false};
}

bool function_by_symbol(struct emulator *emulator, struct code_point at, struct function *function)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct unspool_module *module = space_module_at(emulator->code->space, at.address);
    if (!module)
        return false;
    struct module_function symbol;
    uint64_t next_start;
    bool has_symbol = module_function_before(module, at.address, &symbol, &next_start);
    if (has_symbol)
        *function = function_from_symbol(arch, &symbol, at.mode);
    if (has_symbol && at.address < function->end)
        return true;
    struct table_query query = {arch, module, emulator->code->memory, emulator->scratch, at.address};
    struct range region;
    unsigned link;
    size_t mark = emulator->scratch->used;
    bool has_descriptor =
        module_layout(module)->parisc_unwind.end && parisc_find_function(&query, &region, &link) == STATUS_OK;
    emulator->scratch->used = mark;
    if (has_descriptor)
        *function = (struct function){{region.start, at.mode & MODE_DECODER_MASK}, region.end, NULL, link, false};
    return has_descriptor || (has_symbol && !function->end);
}

void emulate_begin_question(struct emulator *emulator)
{
    emulator->fuel = QUESTION_FUEL;
    /* A search for a return needs room of its own. */
    if (emulator->scratch->used - emulator->scratch_floor > (emulator->scratch->size - emulator->scratch_floor) / 4 * 3)
        entry_forget(emulator);
}

static enum status answer(struct emulator *emulator, struct run *run, struct location location, struct row *row)
{
    if (run)
        return entry_row(run, location, row);
    return emulator->fuel < 0 || (emulator->kept && !emulator->kept->settled) ? STATUS_OVER_BUDGET : STATUS_ABSENT;
}

struct run *emulate_entry_point(struct emulator *emulator, const struct unspool_module *module, uint32_t mode)
{
    const struct unspool_arch *arch = emulator->code->arch;
    uint64_t entry = module ? module_layout(module)->entry : 0;
    struct run *run =
        entry
            ? entry_run(emulator, &(struct function){.start = arch_code_pointer(arch, entry, mode), .link = arch->link})
            : NULL;
    return run && run->is_root ? run : NULL;
}

static struct run *run_if_start_up_code(struct emulator *emulator, struct location location)
{
    uint64_t address = location_lookup_address(location);
    const struct unspool_module *module = space_module_at(emulator->code->space, address);
    if (!module || address + 4 - module_layout(module)->entry > ENTRY_POINT_REACH)
        return NULL;
    struct run *run = emulate_entry_point(emulator, module, location.at.mode);
    return run && entry_reaches(run, location, EFFORT_NEAR) ? run : NULL;
}

/* The compiler names the part that it moves away after the function, with ".cold" and perhaps a number. */
static struct run *run_of_named_parent(struct emulator *emulator, struct location location, const struct function *part,
                                       size_t name_length)
{
    struct unspool_module *module = space_module_at(emulator->code->space, part->start.address);
    struct module_function symbol;
    for (unsigned nth = 0;
         nth < SAME_NAME_LIMIT && module_function_named(module, part->name, name_length, nth, &symbol); nth++) {
        struct function parent = function_from_symbol(emulator->code->arch, &symbol, location.at.mode);
        struct run *run = entry_run(emulator, &parent);
        if (run && entry_reaches(run, location, EFFORT_INTERIOR))
            return run;
    }
    return NULL;
}

static struct run *run_of_known_function(struct emulator *emulator, struct location location,
                                         const struct function *function)
{
    const char *cold = function->name ? strstr(function->name, ".cold") : NULL;
    struct run *run = cold ? run_of_named_parent(emulator, location, function, (size_t)(cold - function->name)) : NULL;
    if (run)
        return run;
    /* Running a part again would displace its parent's run, which the next question is likely to want. */
    uint64_t key = site_cache_key(emulator->cache, FACT_PART, function->start);
    bool is_whole = !memo_get(&emulator->cache->memo, key);
    run = is_whole ? entry_run(emulator, function) : NULL;
    is_whole = run && (run->is_root || evidence_is_sound(run->first_impression) ||
                       (run->first_impression.calls_soundly && !run->first_impression.contradicted));
    if (!is_whole && function->end) {
        if (run && run->settled)
            memo_put(&emulator->cache->memo, key, 1);
        /* It may be a part of some other function, which jumps here with its frame built. */
        run = search_parent_run(emulator, location, function);
        if (run)
            return run;
        run = entry_run(emulator, function);
    }
    if (!run)
        return NULL;
    struct evidence evidence = run->first_impression;
    if (evidence.contradicted || (!is_whole && (!function->end || (cold && !evidence.returns))))
        return NULL;
    return entry_reaches(run, location, function->end ? EFFORT_INTERIOR : EFFORT_JUMPS) ? run : NULL;
}

enum status emulate_from_start(struct emulator *emulator, struct location location, struct row *row)
{
    emulate_begin_question(emulator);
    struct function function;
    struct run *run = run_if_start_up_code(emulator, location);
    if (!run && !emulator->function_at(
                    emulator, (struct code_point){location_lookup_address(location), location.at.mode}, &function))
        return STATUS_ABSENT;
    return answer(emulator, run ? run : run_of_known_function(emulator, location, &function), location, row);
}

struct run *emulate_state_at(struct emulator *emulator, struct location location)
{
    emulate_begin_question(emulator);
    struct function function;
    struct run *run = emulator->function_at(emulator, location.at, &function)
                          ? run_of_known_function(emulator, location, &function)
                          : NULL;
    run = run ? run : search_run(emulator, location);
    return run && entry_replay(run, location) ? run : NULL;
}

bool emulate_follows_clone(struct emulator *emulator, struct location location)
{
    const struct run *run = emulate_state_at(emulator, location);
    return run && (run->state.history.marks & MARK_AFTER_CLONE);
}

struct run *emulate_function(struct emulator *emulator, const struct function *function)
{
    emulate_begin_question(emulator);
    return entry_run(emulator, function);
}

enum status emulate_forward(struct emulator *emulator, struct location location, enum forward_standard standard,
                            struct row *row)
{
    emulate_begin_question(emulator);
    return forward_row(emulator, location, standard, row);
}

enum status emulate_against_table(struct emulator *emulator, struct location location, struct range function,
                                  const struct row *table, struct row *row)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct function bounds = {.start = {function.start, location.at.mode & MODE_DECODER_MASK & ~arch->transient_mode},
                              .end = function.end,
                              .link = arch->link};
    emulate_begin_question(emulator);
    return compare_refutes_table(emulator, location, &bounds, table, row) ? STATUS_OK : STATUS_ABSENT;
}

bool emulate_never_returns(struct emulator *emulator, struct location location)
{
    emulate_begin_question(emulator);
    return forward_never_returns(emulator, location);
}

enum status emulate_from_found_start(struct emulator *emulator, struct location location, struct row *row)
{
    emulate_begin_question(emulator);
    return answer(emulator, search_run(emulator, location), location, row);
}

struct run *emulate_call(struct emulator *emulator, struct code_point target, unsigned link)
{
    struct function function;
    emulate_begin_question(emulator);
    if (!emulator->function_at(emulator, target, &function) || function.start.address != target.address)
        function = (struct function){.start = target};
    function.link = link;
    return entry_run(emulator, &function);
}

enum status emulate_from_call(struct emulator *emulator, struct code_point target, unsigned link,
                              struct location location, struct row *row)
{
    struct run *run = emulate_call(emulator, target, link);
    return answer(emulator, run && entry_reaches(run, location, EFFORT_JUMPS) ? run : NULL, location, row);
}
