#include "unwind/self/late_module.h"

#include "base/cursor.h"
#include "unwind/modules/internal.h"
#include "unwind/tables/tables.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum {
    SYMBOLS_AT_ONCE = 128,
};

struct late_module {
    struct unspool_module module;
    struct elf_headers headers;
    struct module_segment segments[ELF_SEGMENT_LIMIT];
};

/* It is marked as having no file, so that none is looked for. */
void late_module_forget(struct late_module *late)
{
    late->module = (struct unspool_module){.access = late->module.access,
                                           .cfi_tables = late->module.cfi_tables,
                                           .headers = &late->headers,
                                           .layout.segments = late->segments,
                                           .opened = true,
                                           .searched_locally = true,
                                           .searched_remotely = true,
                                           .tried_embedded_image = true,
                                           .prepared = true};
}

struct late_module *late_module_create(struct unspool_space *space)
{
    struct late_module *late = calloc(1, sizeof *late);
    if (!late)
        return NULL;
    late->module.access = space->access;
    late_module_forget(late);
    if (cfi_prepare(&late->module) == STATUS_OK)
        return late;
    free(late);
    return NULL;
}

struct unspool_module *late_module_read(struct late_module *late, uint64_t header, const char *path)
{
    struct unspool_module *module = &late->module;
    late_module_forget(late);
    module->path = (char *)path;
    if (elf_headers_read(module_memory(module), header, &late->headers) != STATUS_OK)
        return NULL;
    const struct image_segment *first = elf_headers_find(&late->headers, PT_LOAD);
    struct range extent = elf_headers_extent(&late->headers);
    module->origin = HEADERS_FROM_MEMORY;
    module->load_bias = header - (first->address - first->offset);
    module->range = (struct range){extent.start + module->load_bias, extent.end + module->load_bias};
    module_read_build_id(module);
    module_lay_out(module);
    cfi_prepare_again(module);
    return module;
}

struct unspool_module *late_module_at(struct late_module *late, uint64_t address)
{
    return range_holds(late->module.range, address) ? &late->module : NULL;
}

bool late_module_symbol(struct late_module *late, uint64_t address, char *name, size_t size, uint64_t *start)
{
    const struct unspool_module *module = &late->module;
    const struct image_header *header = &late->headers.header;
    struct dynamic_section section;
    dynamic_section_read(module, &section);
    size_t entry_size = elf_symbol_size(header);
    for (uint64_t first = 0, count = dynamic_count_symbols(&section); first < count; first += SYMBOLS_AT_ONCE) {
        uint8_t bytes[SYMBOLS_AT_ONCE * sizeof(Elf64_Sym)];
        size_t read = module_read(module, dynamic_address(&section, DT_SYMTAB) + first * entry_size, bytes,
                                  (size_t)MIN(count - first, (uint64_t)SYMBOLS_AT_ONCE) * entry_size);
        struct elf_symbols symbols = elf_symbols_make(header, (struct span){bytes, read}, (struct span){0});
        for (size_t i = 0; i < symbols.count; i++) {
            struct image_symbol symbol = elf_symbols_get(&symbols, i);
            if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF)
                continue;
            uint64_t pointer = module_function_pointer(module, symbol.value + module->load_bias);
            *start = arch_code_pointer(module->access->arch, pointer, 0).address;
            if (address - *start >= symbol.size)
                continue;
            uint64_t offset = bytes_load(bytes + i * entry_size, sizeof(Elf32_Word), header->big_endian);
            name[module_read(module, dynamic_address(&section, DT_STRTAB) + offset, name, size - 1)] = '\0';
            return *name;
        }
        if (read == 0)
            break;
    }
    return false;
}
