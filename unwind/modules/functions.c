/* Finding a module's functions by address and by name. Their table is built on first need. */
#include "unwind/modules/internal.h"

#include "base/cleanup.h"
#include "base/map.h"
#include "base/sorted.h"
#include "unwind/modules/function_table.h"
#include "unwind/tables/tables.h"

#include <string.h>

enum {
    QUICK_LOOKUP_LIMIT = 24, /* scans of the raw symbols that together cost about as much as sorting them */
    QUICK_REACH = 2048,      /* bytes to either side of an address whose symbols such a scan takes */
    NESTING_LIMIT = 8,       /* symbols to look back over for one that encloses others */
};

static struct function_table *table_of(struct unspool_module *module)
{
    if (!module->prepared && (!module->functions || (module->debug_image && !module->functions->tried_debug_image))) {
        function_table_free(module->functions);
        module->functions = function_table_build(module, (struct range){0, UINT64_MAX});
    }
    return module->functions;
}

/* Most backtraces ask a module about a handful of addresses. For those this gives a small table for the caller to free,
 * of the address's neighbourhood; NULL when the whole table should be used. */
static struct function_table *build_near(struct unspool_module *module, uint64_t address)
{
    if (module->functions || module->origin == HEADERS_NONE || module->access->arch->function_descriptors ||
        module->quick_lookups == QUICK_LOOKUP_LIMIT)
        return NULL;
    module->quick_lookups++;
    uint64_t value = arch_wrap(module->access->arch, address - module->load_bias);
    return function_table_build(module, (struct range){value - MIN(value, QUICK_REACH), value + QUICK_REACH});
}

static void publish(const struct function *function, struct module_function *out)
{
    *out = (struct module_function){function->name, function->start + function->pointer_bits,
                                    function->sized ? function->size : 0};
}

static bool find_before(const struct function_table *table, uint64_t address, struct module_function *function,
                        uint64_t *next_start)
{
    *next_start = UINT64_MAX;
    if (!table)
        return false;
    const struct function *all = table->functions.items;
    size_t before = ARRAY_COUNT_UP_TO(&table->functions, address), next = before;
    while (next < table->functions.count && all[next].label)
        next++;
    if (next < table->functions.count)
        *next_start = all[next].start;
    while (before > 0 && all[before - 1].label)
        before--;
    if (before > 0)
        publish(&all[before - 1], function);
    return before > 0;
}

bool module_function_before(struct unspool_module *module, uint64_t address, struct module_function *function,
                            uint64_t *next_start)
{
    *next_start = UINT64_MAX;
    if (module->code_list)
        return code_list_function_before(module, address, function, next_start);
    struct function_table *near = build_near(module, address);
    bool settled = find_before(near, address, function, next_start) && *next_start != UINT64_MAX &&
                   function->pointer + QUICK_REACH > address;
    function_table_free(near);
    return settled || find_before(table_of(module), address, function, next_start);
}

/* What follows an exported symbol with no size may be any number of unexported functions, unless CFI says otherwise. */
static bool reaches(struct unspool_module *module, const struct function_table *table, const struct function *function,
                    uint64_t address)
{
    if (address - function->start >= function->size)
        return false;
    if (function->sized || table->complete || address == function->start)
        return true;
    uint8_t memory[4096] __attribute__((aligned(16)));
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {.arch = module->access->arch,
                                .module = module,
                                .memory = module_memory(module),
                                .scratch = &scratch,
                                .address = function->start};
    struct range covered;
    return cfi_next_function(&query, &covered) == STATUS_OK && covered.start == function->start &&
           address < covered.end;
}

static const struct function *find_holder(struct unspool_module *module, const struct function_table *table,
                                          uint64_t address)
{
    size_t before = table ? ARRAY_COUNT_UP_TO(&table->functions, address) : 0;
    for (size_t back = 1; back <= MIN(before, NESTING_LIMIT); back++) {
        const struct function *function = &table->functions.items[before - back];
        if ((back == 1 || function->sized) && function->name[0] != '\0' && reaches(module, table, function, address))
            return function;
    }
    return NULL;
}

/* The caller frees `near`, which is the table that was used unless it is NULL. */
static const struct function *holder_of(struct unspool_module *module, uint64_t address, struct function_table **near)
{
    *near = build_near(module, address);
    const struct function *function = find_holder(module, *near, address);
    /* With nothing before it in the neighbourhood, a symbol with no size may yet reach it from further away. */
    if (function || (*near && ARRAY_COUNT_UP_TO(&(*near)->functions, address) > 0))
        return function;
    function_table_free(TAKE(*near, NULL));
    return find_holder(module, table_of(module), address);
}

bool module_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol)
{
    struct function_table *near;
    const struct function *function = holder_of(module, address, &near);
    if (function)
        *symbol = (struct unspool_symbol){.name = function->name, .start = function->start};
    function_table_free(near);
    return function || plt_symbol_at(module, address, symbol);
}

size_t module_symbol_names_at(struct unspool_module *module, uint64_t address, const char *names[SYMBOL_ALIAS_LIMIT])
{
    struct function_table *near;
    const struct function *function = holder_of(module, address, &near);
    const struct function_table *table = near ? near : module->functions;
    size_t count = 0;
    if (function)
        names[count++] = function->name;
    for (size_t i = function ? ARRAY_COUNT_UP_TO(&table->aliases, function->start) : 0;
         i > 0 && table->aliases.items[i - 1].start == function->start && count < SYMBOL_ALIAS_LIMIT; i--)
        if (table->aliases.items[i - 1].sized == function->sized)
            names[count++] = table->aliases.items[i - 1].name;
    function_table_free(near);
    return count;
}

/* Half the bits take half as long to sort. */
static uint64_t hash_name(const char *name, size_t length)
{
    return hash_u64(hash_bytes(0, name, length));
}

static bool index_names(struct function_table *table, const struct function *functions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hash_name(functions[i].name, strlen(functions[i].name));
        if (!ARRAY_ADD(&table->by_name, (struct named_function){hash, &functions[i]}))
            return false;
    }
    return true;
}

enum status functions_prepare(struct unspool_module *module)
{
    if (module->code_list)
        return STATUS_OK;
    struct function_table *table = table_of(module);
    if (table && !table->indexed_by_name) {
        table->by_name.count = 0;
        table->indexed_by_name = index_names(table, table->functions.items, table->functions.count) &&
                                 index_names(table, table->aliases.items, table->aliases.count) &&
                                 ARRAY_SORT(&table->by_name);
    }
    return table && table->indexed_by_name ? STATUS_OK : STATUS_NO_MEMORY;
}

bool module_function_named(struct unspool_module *module, const char *name, size_t name_length, unsigned nth,
                           struct module_function *function)
{
    if (module->code_list || functions_prepare(module) != STATUS_OK)
        return false;
    const struct function_table *table = module->functions;
    uint64_t hash = hash_name(name, name_length);
    for (size_t i = ARRAY_COUNT_UP_TO(&table->by_name, hash); i > 0 && table->by_name.items[i - 1].hash == hash; i--) {
        const struct function *found = table->by_name.items[i - 1].function;
        if (!found->label && strncmp(found->name, name, name_length) == 0 && found->name[name_length] == '\0' &&
            nth-- == 0) {
            publish(found, function);
            return true;
        }
    }
    return false;
}
