#include "unwind/emulate/starts/known.h"

#include "unwind/emulate/emulate.h"
#include "unwind/emulate/engine/entry.h"
#include "unwind/emulate/starts/search.h"
#include "unwind/tables/tables.h"

#include <string.h>

enum {
    ENTRY_POINT_REACH = 1024,
    SAME_NAME_LIMIT = 16,
};

static struct function function_from_symbol(const struct unspool_arch *arch, const struct module_function *symbol,
                                            uint32_t mode)
{
    struct code_point start = arch_code_pointer(arch, symbol->pointer, mode);
    return (struct function){start, symbol->size ? start.address + symbol->size : 0, symbol->name, arch->link, false};
}

bool function_by_symbol(struct emulator *emulator, struct code_point at, struct function *function)
{
    const struct unspool_arch *arch = emulator->code->arch;
    struct unspool_module *module = code_module_at(emulator->code, at.address);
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

struct run *known_entry_point(struct emulator *emulator, const struct unspool_module *module, uint32_t mode)
{
    const struct unspool_arch *arch = emulator->code->arch;
    uint64_t entry = module ? module_layout(module)->entry : 0;
    struct run *run =
        entry
            ? entry_run(emulator, &(struct function){.start = arch_code_pointer(arch, entry, mode), .link = arch->link})
            : NULL;
    return run && run->is_root ? run : NULL;
}

struct run *known_start_up_code(struct emulator *emulator, struct location location)
{
    uint64_t address = location_lookup_address(location);
    const struct unspool_module *module = code_module_at(emulator->code, address);
    if (!module || address + 4 - module_layout(module)->entry > ENTRY_POINT_REACH)
        return NULL;
    struct run *run = known_entry_point(emulator, module, location.at.mode);
    return run && entry_reaches(run, location, EFFORT_NEAR) ? run : NULL;
}

/* The compiler names the part that it moves away after the function, with ".cold" and perhaps a number. */
static struct run *run_of_named_parent(struct emulator *emulator, struct location location, const struct function *part,
                                       size_t name_length)
{
    struct unspool_module *module = code_module_at(emulator->code, part->start.address);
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

bool known_is_whole(const struct run *run)
{
    struct evidence evidence = run->first_impression;
    return run->is_root || evidence_is_sound(evidence) || (evidence.calls_soundly && !evidence.contradicted) ||
           (evidence.jumps_soundly && !evidence_has_fault(evidence));
}

struct run *known_function(struct emulator *emulator, struct location location, const struct function *function)
{
    const char *cold = function->name ? strstr(function->name, ".cold") : NULL;
    struct run *run = cold ? run_of_named_parent(emulator, location, function, (size_t)(cold - function->name)) : NULL;
    if (run)
        return run;
    /* Running a part again would displace its parent's run, which the next question is likely to want. */
    uint64_t key = site_cache_key(emulator->cache, FACT_PART, function->start);
    bool is_whole = !memo_get(&emulator->cache->memo, key);
    run = is_whole ? entry_run(emulator, function) : NULL;
    is_whole = run && known_is_whole(run);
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

struct run *known_call_target(struct emulator *emulator, struct code_point target, unsigned link)
{
    struct function function;
    if (!emulator->function_at(emulator, target, &function) || function.start.address != target.address)
        function = (struct function){.start = target};
    function.link = link;
    return entry_run_or_guess(emulator, &function);
}
