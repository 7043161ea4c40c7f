/* Which function the dynamic linker puts in each GOT or PLT slot, by the module's relocations. */
#include "unwind/modules/internal.h"

#include "arch/abi.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/sorted.h"

#include <elf.h>

enum {
    RELOCATION_BYTES_LIMIT = 64 << 20,
};

struct relocation_tags {
    uint32_t address;
    uint32_t size;
    uint32_t relative_count; /* of leading entries that name no symbol */
};

static bool add_import(struct unspool_module *module, const struct elf_symbols *symbols, uint64_t index, uint64_t slot)
{
    if (index == 0 || index >= symbols->count)
        return true;
    struct image_symbol symbol = elf_symbols_get(symbols, (size_t)index);
    if (symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC && symbol.type != STT_NOTYPE)
        return true;
    uint64_t own = symbol.section == SHN_UNDEF ? 0 : arch_wrap(module->access->arch, symbol.value + module->load_bias);
    return ARRAY_ADD(&module->imports, (struct import){slot, symbol.name, own});
}

/* Any other word that a relocation sets is a variable, which the program may have changed since. */
static struct range constant_slots(const struct unspool_module *module)
{
    const struct image_section *got = module->image ? image_section_named(module->image, ".got") : NULL;
    if (!got)
        return module->layout.relro;
    uint64_t start = arch_wrap(module->access->arch, got->address + module->load_bias);
    return (struct range){start, start + got->size};
}

bool module_is_got_slot(const struct unspool_module *module, uint64_t slot)
{
    return range_holds(constant_slots(module), slot);
}

static bool add_relocations(struct unspool_module *module, const struct dynamic_section *dynamic,
                            const struct elf_symbols *symbols, struct relocation_tags tags, bool have_addends)
{
    const struct unspool_arch *arch = module->access->arch;
    size_t word = arch->address_size, entry_size = word * (have_addends ? 3 : 2);
    uint64_t size, skipped;
    if (!dynamic_value(dynamic, tags.relative_count, &skipped))
        skipped = 0;
    if (!dynamic_value(dynamic, tags.size, &size) || size > RELOCATION_BYTES_LIMIT || skipped >= size / entry_size)
        return true;
    size -= skipped * entry_size;
    AUTO_FREE uint8_t *bytes = malloc((size_t)size);
    if (!bytes)
        return false;
    size = module_read(module, dynamic_address(dynamic, tags.address) + skipped * entry_size, bytes, (size_t)size);
    struct range wanted = tags.address == DT_JMPREL ? module->range : constant_slots(module);
    for (const uint8_t *entry = bytes; entry + entry_size <= bytes + size; entry += entry_size) {
        uint64_t slot = arch_wrap(arch, bytes_load(entry, word, arch->big_endian) + module->load_bias);
        uint64_t index = bytes_load(entry + word, word, arch->big_endian) >> (word == 8 ? 32 : 8);
        if (arch->elf_abi->relocation_symbol_leads)
            index = bytes_load(entry + word, 4, arch->big_endian);
        if (range_holds(wanted, slot) && !add_import(module, symbols, index, slot))
            return false;
    }
    return true;
}

/* The MIPS ABI has no relocations for these: the end of the GOT runs parallel to the end of the symbol table. */
static bool add_global_got(struct unspool_module *module, const struct dynamic_section *dynamic,
                           const struct elf_symbols *symbols)
{
    uint64_t local_count, first;
    if (!module->access->arch->elf_abi->has_mips_dynamic_tags ||
        !dynamic_value(dynamic, DT_MIPS_LOCAL_GOTNO, &local_count) || !dynamic_value(dynamic, DT_MIPS_GOTSYM, &first))
        return true;
    for (uint64_t index = first; index < symbols->count; index++)
        if (!add_import(module, symbols, index,
                        module->layout.got + (local_count + index - first) * module->access->arch->address_size))
            return false;
    return true;
}

enum status imports_prepare(struct unspool_module *module)
{
    if (module->imports_listed || !module_has_true_headers(module))
        return STATUS_OK;
    module->imports_listed = true;
    module_lay_out(module);
    struct dynamic_section dynamic;
    dynamic_section_read(module, &dynamic);
    struct elf_symbols symbols = module_dynamic_symbols(module);
    uint64_t form = 0;
    dynamic_value(&dynamic, DT_PLTREL, &form);
    if (add_relocations(module, &dynamic, &symbols, (struct relocation_tags){DT_JMPREL, DT_PLTRELSZ, DT_NULL},
                        form == DT_RELA) &&
        add_relocations(module, &dynamic, &symbols, (struct relocation_tags){DT_RELA, DT_RELASZ, DT_RELACOUNT}, true) &&
        add_relocations(module, &dynamic, &symbols, (struct relocation_tags){DT_REL, DT_RELSZ, DT_RELCOUNT}, false) &&
        add_global_got(module, &dynamic, &symbols) && ARRAY_SORT(&module->imports))
        return STATUS_OK;
    module->imports.count = 0;
    return STATUS_NO_MEMORY;
}

static const struct import *import_at(struct unspool_module *module, uint64_t slot)
{
    size_t before = imports_prepare(module) == STATUS_OK ? ARRAY_COUNT_UP_TO(&module->imports, slot) : 0;
    return before > 0 && module->imports.items[before - 1].slot == slot ? &module->imports.items[before - 1] : NULL;
}

const char *module_import_name(struct unspool_module *module, uint64_t slot)
{
    const struct import *import = import_at(module, slot);
    return import ? import->name : NULL;
}

uint64_t module_import_definition(struct unspool_module *module, uint64_t slot)
{
    const struct import *import = import_at(module, slot);
    return import && import->definition ? module_function_pointer(module, import->definition) : 0;
}
