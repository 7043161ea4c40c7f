/* The symbols of variables. They are asked for too rarely to deserve a table, so each question is one scan. */
#include "unwind/modules/internal.h"

#include <elf.h>

enum {
    TABLE_COUNT = 3,
};

static struct elf_symbols symbol_table(struct unspool_module *module, unsigned index)
{
    if (index == 0)
        return module_dynamic_symbols(module);
    return elf_symbols_of_image(index == 1 ? module_image(module) : module_debug_image(module, false), SHT_SYMTAB);
}

static uint64_t biased(const struct unspool_module *module, uint64_t value)
{
    return arch_wrap(module->access->arch, value + module->load_bias);
}

bool module_any_symbol_at(struct unspool_module *module, uint64_t address, struct unspool_symbol *symbol)
{
    if (!range_holds(module->range, address))
        return false;
    if (range_holds(module->layout.text, address))
        return module_symbol_at(module, arch_code_pointer(module->access->arch, address, 0).address, symbol);
    uint64_t value = arch_wrap(module->access->arch, address - module->load_bias);
    for (unsigned table = 0; table < TABLE_COUNT; table++) {
        struct elf_symbols symbols = symbol_table(module, table);
        for (size_t i = 1; (i = elf_symbols_next_in(&symbols, i, (struct range){value, value + 1})) < symbols.count;
             i++) {
            struct image_symbol found = elf_symbols_get(&symbols, i);
            if (found.type == STT_OBJECT && found.section != SHN_UNDEF && value - found.value < found.size) {
                *symbol = (struct unspool_symbol){.name = found.name, .start = biased(module, found.value)};
                return true;
            }
        }
    }
    return false;
}

bool module_any_symbol_named(struct unspool_module *module, const char *name, uint64_t *address)
{
    struct image_symbol found;
    for (unsigned table = 0; table < TABLE_COUNT; table++) {
        struct elf_symbols symbols = symbol_table(module, table);
        if (!elf_symbols_find(&symbols, name, &found) || found.type == STT_TLS || found.type == STT_FILE)
            continue;
        *address = found.section == SHN_ABS ? found.value : biased(module, found.value);
        if (found.type == STT_FUNC)
            *address = arch_code_pointer(module->access->arch, module_function_pointer(module, *address), 0).address;
        return true;
    }
    return false;
}
