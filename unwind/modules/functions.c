/* A module's function symbols, gathered from every table that it has and sorted on first need. */
#include "unwind/modules/internal.h"

#include "base/map.h"
#include "base/sorted.h"
#include "unwind/tables/tables.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUICK_LOOKUP_LIMIT = 24, /* scans of the raw symbols that together cost about as much as sorting them */
    QUICK_REACH = 2048,      /* bytes to either side of an address whose symbols such a scan takes */
    NESTING_LIMIT = 8,       /* symbols to look back over for one that encloses others */
    ALIAS_LIMIT = 64,        /* names kept for one address */
    STT_MILLICODE = 13,      /* STT_PARISC_MILLI, and the Thumb function of ARM's old ABI */
};

struct function {
    uint64_t start;
    const char *name;
    uint32_t size;        /* without `sized`, how far its section goes on */
    uint8_t pointer_bits; /* what its code pointer has beyond `start` */
    uint8_t binding;
    bool sized;
    bool label; /* good for a name, but not known to be where a call arrives */
};

struct named_function {
    uint64_t hash;
    const struct function *function;
};

struct function_table {
    ARRAY(struct function) functions; /* one for each address */
    ARRAY(struct function) aliases;
    ARRAY(struct named_function) by_name;
    bool indexed_by_name;
    bool complete; /* it has local functions too, so that a symbol with no size reaches to the next */
    bool tried_debug_image;
};

void functions_free(struct function_table *table)
{
    if (!table)
        return;
    free(table->functions.items);
    free(table->aliases.items);
    free(table->by_name.items);
    free(table);
}

/* Assembly often leaves a function's type out. Mapping symbols ($a, $x) and local labels (.L) have none either. */
static bool names_code(const struct image_symbol *symbol, const struct image_section *section)
{
    if (symbol->section == SHN_UNDEF)
        return false;
    if (symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC || symbol->type == STT_MILLICODE)
        return true;
    return symbol->type == STT_NOTYPE && section && (section->flags & SHF_EXECINSTR) && symbol->name[0] != '$' &&
           symbol->name[0] != '\0' && strncmp(symbol->name, ".L", 2) != 0;
}

static bool describe(const struct unspool_module *module, const struct image *image, const struct image_symbol *symbol,
                     struct function *function)
{
    const struct unspool_arch *arch = module->target->arch;
    const struct image_section *section = image_symbol_section(image, symbol);
    if (!names_code(symbol, section))
        return false;
    uint64_t address = arch_wrap(arch, image_symbol_address(image, symbol) + module->load_bias);
    uint64_t pointer = module_function_pointer(module, address);
    uint64_t start = arch_code_pointer(arch, pointer, 0).address;
    uint64_t end = module->layout.text.end;
    if (section && pointer == address)
        end = arch_wrap(arch, section->address + module->load_bias) + section->size;
    if (start < module->range.start || start >= (symbol->size ? module->range.end : end))
        return false;

    bool pointers_have_modes = arch_code_pointer(arch, start | 1, 0).mode != 0;
    /* Old compilers give a descriptor's symbol the descriptor's size. */
    bool sized = symbol->size != 0 && (pointer == address || symbol->size != 3U * arch->address_size);
    *function = (struct function){.start = start,
                                  .name = symbol->name,
                                  .size = (uint32_t)MIN(sized ? symbol->size : end - start, UINT32_MAX),
                                  .pointer_bits = (uint8_t)(pointer - start),
                                  .binding = symbol->binding,
                                  .sized = sized,
                                  .label = symbol->type == STT_NOTYPE &&
                                           (pointers_have_modes || (!sized && symbol->binding == STB_LOCAL))};
    return true;
}

static bool add_symbols(const struct unspool_module *module, struct function_table *table, const struct image *image,
                        struct elf_symbols symbols, struct range values)
{
    for (size_t i = 1; (i = elf_symbols_next_in(&symbols, i, values)) < symbols.count; i++) {
        struct image_symbol symbol = elf_symbols_get(&symbols, i);
        struct function function;
        if (describe(module, image, &symbol, &function) && !ARRAY_ADD(&table->functions, function))
            return false;
    }
    return true;
}

/* Lower is better: the name that a programmer would have written, such as `read` and not `__GI___libc_read`. */
static uint64_t awkwardness(const struct function *function)
{
    const char *name = function->name;
    return (uint64_t)(name[0] == '\0') << 45 | (uint64_t)function->label << 44 | (uint64_t)!function->sized << 43 |
           (uint64_t)(function->binding == STB_LOCAL) << 42 | (uint64_t)(strchr(name, '@') != NULL) << 41 |
           (uint64_t)MIN(strspn(name, "_."), 3) << 33 | (uint64_t)(function->binding == STB_WEAK) << 32 |
           (uint32_t)strlen(name);
}

static bool is_better(const struct function *one, const struct function *other)
{
    uint64_t ours = awkwardness(one), theirs = awkwardness(other);
    return ours != theirs ? ours < theirs : strcmp(one->name, other->name) < 0;
}

static bool add_alias(struct function_table *table, const struct function *chosen, const struct function *alias)
{
    if (strcmp(alias->name, chosen->name) == 0)
        return true;
    size_t seen = 0;
    for (size_t i = table->aliases.count; i > 0 && table->aliases.items[i - 1].start == alias->start; i--)
        if (++seen == ALIAS_LIMIT || strcmp(table->aliases.items[i - 1].name, alias->name) == 0)
            return true;
    return ARRAY_ADD(&table->aliases, *alias);
}

/* Keeps the best name for each address, and drops labels inside a function whose size is known. */
static bool choose_among_aliases(struct function_table *table)
{
    struct function *all = table->functions.items;
    size_t kept = 0;
    uint64_t covered = 0;
    for (size_t first = 0, end; first < table->functions.count; first = end) {
        struct function best = all[first];
        for (end = first + 1; end < table->functions.count && all[end].start == best.start; end++)
            if (is_better(&all[end], &best))
                best = all[end];
        for (size_t i = first; end - first > 1 && i < end; i++)
            if (!add_alias(table, &best, &all[i]))
                return false;
        if (best.sized)
            covered = MAX(covered, best.start + best.size);
        if (best.sized || best.start >= covered)
            all[kept++] = best;
    }
    table->functions.count = kept;
    return true;
}

/* The image with the fullest symbol table: the file, its debug file, or its MiniDebugInfo. */
static struct image *full_symbols_image(struct unspool_module *module)
{
    struct image *image = module_image(module);
    if (image && image_section_of_type(image, SHT_SYMTAB))
        return image;
    struct image *debug = module_debug_image(module, false);
    if (debug && image_section_of_type(debug, SHT_SYMTAB))
        return debug;
    if (image && !module->embedded_image) {
        enum status status = image_open_embedded(image, &module->embedded_image);
        if (status != STATUS_OK && status != STATUS_ABSENT)
            module_warn(module, "the MiniDebugInfo of %s is skipped: %s", module->path, status_text(status));
    }
    return module->embedded_image;
}

/* A table of the symbols that touch a range of the file's own addresses. */
static struct function_table *build(struct unspool_module *module, struct range values)
{
    struct function_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    module_lay_out(module);
    struct image *full = full_symbols_image(module);
    table->complete = full != NULL;
    table->tried_debug_image = module->debug_image || (full && full == module->image);
    if (add_symbols(module, table, module->image, module_dynamic_symbols(module), values) &&
        add_symbols(module, table, full, elf_symbols_of_image(full, SHT_SYMTAB), values) &&
        ARRAY_SORT(&table->functions) && choose_among_aliases(table))
        return table;
    functions_free(table);
    return NULL;
}

static struct function_table *table_of(struct unspool_module *module)
{
    if (!module->prepared && (!module->functions || (module->debug_image && !module->functions->tried_debug_image))) {
        functions_free(module->functions);
        module->functions = build(module, (struct range){0, UINT64_MAX});
    }
    return module->functions;
}

/* Most backtraces ask a module about a handful of addresses. For those this gives a small table for the caller to free,
 * of the address's neighbourhood; NULL when the whole table should be used. */
static struct function_table *build_near(struct unspool_module *module, uint64_t address)
{
    if (module->functions || module->origin == HEADERS_NONE || module->target->arch->function_descriptors ||
        module->quick_lookups == QUICK_LOOKUP_LIMIT)
        return NULL;
    module->quick_lookups++;
    uint64_t value = arch_wrap(module->target->arch, address - module->load_bias);
    return build(module, (struct range){value - MIN(value, QUICK_REACH), value + QUICK_REACH});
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
    functions_free(near);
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
    struct table_query query = {.arch = module->target->arch,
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

bool module_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol)
{
    struct function_table *near = build_near(module, address);
    const struct function *function = find_holder(module, near, address);
    /* With nothing before it in the neighbourhood, a symbol with no size may yet reach it from further away. */
    if (!function && !(near && ARRAY_COUNT_UP_TO(&near->functions, address) > 0))
        function = find_holder(module, table_of(module), address);
    if (function)
        *symbol = (struct unspool_symbol){.name = function->name, .start = function->start};
    functions_free(near);
    return function || plt_symbol_at(module, address, symbol);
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
