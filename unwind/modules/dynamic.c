/* The dynamic section, which locates a module's exported symbols even when no file or section header is to be had. */
#include "unwind/modules/internal.h"

#include "base/cursor.h"

#include <elf.h>
#include <stdlib.h>

enum {
    DYNAMIC_SYMBOL_LIMIT = 1 << 20,
    DYNAMIC_STRINGS_LIMIT = 64 << 20,
    HASH_CHAIN_LIMIT = 4096,
};

/* The tables follow it in one allocation. */
struct dynamic_symbols {
    struct elf_symbols symbols;
    uint8_t bytes[];
};

void dynamic_section_read(const struct unspool_module *module, struct dynamic_section *section)
{
    const struct image_segment *segment = elf_headers_find(module->headers, PT_DYNAMIC);
    section->module = module;
    section->size = 0;
    if (segment)
        section->size = module_read(module, arch_wrap(module->access->arch, segment->address + module->load_bias),
                                    section->bytes, (size_t)MIN(segment->memory_size, sizeof section->bytes));
}

bool dynamic_value(const struct dynamic_section *section, uint64_t tag, uint64_t *value)
{
    const struct unspool_arch *arch = section->module->access->arch;
    struct cursor cursor = cursor_make((struct span){section->bytes, section->size}, arch->big_endian);
    for (uint64_t found; (found = cursor_unsigned(&cursor, arch->address_size)) != DT_NULL;) {
        *value = cursor_unsigned(&cursor, arch->address_size);
        if (found == tag)
            return !cursor.failed;
    }
    return false;
}

uint64_t dynamic_address(const struct dynamic_section *section, uint64_t tag)
{
    const struct unspool_module *module = section->module;
    uint64_t value;
    if (!dynamic_value(section, tag, &value))
        return 0;
    /* glibc relocates some of these in memory, on some CPUs. */
    if (!module->image && range_holds(module->range, value))
        return value;
    return arch_wrap(module->access->arch, value + module->load_bias);
}

static uint32_t read_u32(const struct unspool_module *module, uint64_t address)
{
    uint8_t bytes[4];
    return module_read(module, address, bytes, 4) == 4
               ? (uint32_t)bytes_load(bytes, 4, module->access->arch->big_endian)
               : 0;
}

/* The GNU hash table states no count: the symbols end with the chain of the highest bucket. */
static uint64_t count_by_gnu_hash(const struct unspool_module *module, uint64_t table)
{
    const struct unspool_arch *arch = module->access->arch;
    size_t bucket_count = read_u32(module, table);
    uint64_t first_hashed = read_u32(module, table + 4);
    uint64_t buckets = table + 16 + (uint64_t)read_u32(module, table + 8) * arch->address_size;
    uint64_t last = 0;
    for (size_t done = 0, size; done < bucket_count * 4; done += size) {
        uint8_t bytes[1024];
        size = MIN(sizeof bytes, bucket_count * 4 - done);
        if (bucket_count > DYNAMIC_SYMBOL_LIMIT || module_read(module, buckets + done, bytes, size) != size)
            return 0;
        for (size_t at = 0; at < size; at += 4)
            last = MAX(last, bytes_load(bytes + at, 4, arch->big_endian));
    }
    for (uint64_t index = last; last >= first_hashed && index < last + HASH_CHAIN_LIMIT; index++)
        if (read_u32(module, buckets + (bucket_count + index - first_hashed) * 4) & 1)
            return index + 1;
    return first_hashed;
}

uint64_t dynamic_count_symbols(const struct dynamic_section *section)
{
    uint64_t table = dynamic_address(section, DT_HASH);
    if (table)
        return read_u32(section->module, table + 4);
    table = dynamic_address(section, DT_GNU_HASH);
    return table ? count_by_gnu_hash(section->module, table) : 0;
}

static struct dynamic_symbols *copy_symbols(const struct unspool_module *module)
{
    struct dynamic_section section;
    dynamic_section_read(module, &section);
    uint64_t count = dynamic_count_symbols(&section), strings_size;
    if (count > DYNAMIC_SYMBOL_LIMIT || !dynamic_value(&section, DT_STRSZ, &strings_size) ||
        strings_size > DYNAMIC_STRINGS_LIMIT)
        count = strings_size = 0;

    size_t entries_size = (size_t)count * elf_symbol_size(&module->headers->header);
    struct dynamic_symbols *copy = malloc(sizeof *copy + entries_size + (size_t)strings_size);
    if (!copy)
        return NULL;
    uint8_t *strings = copy->bytes + entries_size;
    entries_size = module_read(module, dynamic_address(&section, DT_SYMTAB), copy->bytes, entries_size);
    size_t read = module_read(module, dynamic_address(&section, DT_STRTAB), strings, (size_t)strings_size);
    /* A core may hold only the first page: keep the names that are whole. */
    while (read > 0 && strings[read - 1] != '\0')
        read--;
    copy->symbols = elf_symbols_make(&module->headers->header, (struct span){copy->bytes, entries_size},
                                     (struct span){strings, read});
    return copy;
}

struct elf_symbols module_dynamic_symbols(struct unspool_module *module)
{
    struct elf_symbols symbols = elf_symbols_of_image(module_image(module), SHT_DYNSYM);
    if (symbols.count > 0 || !module_has_true_headers(module))
        return symbols;
    module_lay_out(module);
    if (!module->dynamic_symbols)
        module->dynamic_symbols = copy_symbols(module);
    return module->dynamic_symbols ? module->dynamic_symbols->symbols : symbols;
}

uint64_t module_exported_address(struct unspool_module *module, const char *name)
{
    struct elf_symbols symbols = module_dynamic_symbols(module);
    struct image_symbol symbol;
    return elf_symbols_find(&symbols, name, &symbol) ? arch_wrap(module->access->arch, symbol.value + module->load_bias)
                                                     : 0;
}
