#include "unwind/elf/relocate.h"

#include "arch/abi.h"
#include "base/cursor.h"
#include "unwind/elf/elf_bytes.h"

#include <elf.h>
#include <string.h>

const struct image_section *relocations_for(const struct image *image, const struct image_section *section)
{
    if (image_header(image)->type != ET_REL || section->type != SHT_PROGBITS ||
        strncmp(section->name, ".debug_", 7) != 0)
        return NULL;
    size_t count;
    const struct image_section *sections = image_sections(image, &count);
    for (size_t i = 1; i < count; i++)
        if ((sections[i].type == SHT_RELA || sections[i].type == SHT_REL) && sections[i].info == section->index)
            return &sections[i];
    return NULL;
}

/* The bytes that a relocation stores, or 0 if it does anything else. */
static size_t absolute_size(const struct unspool_arch *arch, uint64_t type)
{
    if (!arch || type == 0)
        return 0;
    const uint16_t *types = arch->elf_abi->absolute_relocations;
    return type == types[0] ? 4 : type == types[1] ? 8 : 0;
}

void relocations_apply(struct image *image, const struct image_section *table, uint8_t *bytes, size_t size)
{
    const struct image_header *header = image_header(image);
    const struct unspool_arch *arch = arch_by_elf(header->machine, header->address_size, header->big_endian);
    struct elf_symbols symbols = elf_symbols_of_image(image, SHT_SYMTAB);
    struct span entries;
    if (image_section_bytes(image, table, &entries) != STATUS_OK)
        return;
    size_t word = header->address_size;
    unsigned type_bits = word == 8 ? 32 : 8;
    for (struct cursor cursor = cursor_make(entries, header->big_endian); cursor_left(&cursor);) {
        uint64_t offset = cursor_unsigned(&cursor, word), info = cursor_unsigned(&cursor, word);
        uint64_t addend = table->type == SHT_RELA ? cursor_unsigned(&cursor, word) : 0;
        size_t width = absolute_size(arch, zero_extend(info, type_bits));
        if (cursor.failed || info >> type_bits >= symbols.count || offset > size || width > size - offset)
            continue;
        struct image_symbol symbol = elf_symbols_get(&symbols, (size_t)(info >> type_bits));
        if (table->type == SHT_REL)
            addend = bytes_load(bytes + offset, width, header->big_endian);
        bytes_store(bytes + offset, width, header->big_endian, image_symbol_address(image, &symbol) + addend);
    }
}
