#include "unwind/modules/function_table.h"

#include "base/sorted.h"
#include "unwind/modules/internal.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    STT_MILLICODE = 13, /* STT_PARISC_MILLI, and the Thumb function of ARM's old ABI */
};

void function_table_free(struct function_table *table)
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
    const struct unspool_arch *arch = module->access->arch;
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
    if (values.end == UINT64_MAX)
        elf_symbols_fetch_names(&symbols);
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
        if (++seen == SYMBOL_ALIAS_LIMIT - 1 || strcmp(table->aliases.items[i - 1].name, alias->name) == 0)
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

struct image *module_embedded_image(struct unspool_module *module)
{
    struct image *image = module_image(module);
    if (image && !module->tried_embedded_image) {
        module->tried_embedded_image = true;
        enum status status = image_open_embedded(image, &module->embedded_image);
        if (status != STATUS_OK && status != STATUS_ABSENT)
            module_warn(module, "the MiniDebugInfo of %s is skipped: %s", module->path, status_text(status));
    }
    return module->embedded_image;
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
    return module_embedded_image(module);
}

/* A full table repeats every dynamic symbol, unless it was partly stripped or spells them with their versions. */
static bool repeats_dynamic_symbols(const struct unspool_module *module, const struct image *full)
{
    if (!full || !module->image || full == module->embedded_image ||
        image_section_of_type(module->image, SHT_GNU_verdef))
        return false;
    const struct image_section *all = image_section_of_type(full, SHT_SYMTAB);
    const struct image_section *dynamic = image_section_of_type(module->image, SHT_DYNSYM);
    size_t entry_size = elf_symbol_size(image_header(full));
    /* An import that has two versions is there twice only in the dynamic table, so the counts need not be equal. */
    uint64_t wanted = dynamic ? dynamic->size / entry_size : UINT64_MAX;
    return all && all->size / entry_size - MIN(all->info, all->size / entry_size) >= wanted - wanted / 256;
}

struct function_table *function_table_build(struct unspool_module *module, struct range values)
{
    struct function_table *table = calloc(1, sizeof *table);
    if (!table)
        return NULL;
    module_lay_out(module);
    struct image *full = full_symbols_image(module);
    table->complete = full != NULL;
    table->tried_debug_image = module->debug_image || (full && full == module->image);
    if ((repeats_dynamic_symbols(module, full) ||
         add_symbols(module, table, module->image, module_dynamic_symbols(module), values)) &&
        add_symbols(module, table, full, elf_symbols_of_image(full, SHT_SYMTAB), values) &&
        ARRAY_SORT(&table->functions) && choose_among_aliases(table))
        return table;
    function_table_free(table);
    return NULL;
}
