#include "tests/fuzz/tiny_elf.h"

#include "base/cursor.h"

#include <elf.h>
#include <string.h>

void tiny_elf_add_integer(struct buffer *bytes, size_t size, uint64_t value)
{
    bytes_store(buffer_extend(bytes, size), size, false, value);
}

/* `sizes` has a letter for each value: its size in bytes, 'w' for that of an address, 'n' for a 32-bit field that only
 * narrow files have in this place, and 'N' for one that only wide files have. */
static void add_fields(struct buffer *file, size_t word, const char *sizes, const uint64_t *values)
{
    for (; *sizes; sizes++, values++) {
        size_t size = *sizes == 'w' ? word : *sizes <= '8' ? (size_t)(*sizes - '0') : 4;
        if (*sizes != (word == 8 ? 'n' : 'N'))
            tiny_elf_add_integer(file, size, *values);
    }
}

static void pad_to(struct buffer *file, size_t size)
{
    size_t missing = size - MIN(size, file->size);
    memset(buffer_extend(file, missing), 0, missing);
}

static void add_segment(struct buffer *file, size_t word, uint32_t type, uint64_t base, uint64_t offset, uint64_t size)
{
    add_fields(file, word, "4Nwwwwwnw",
               (const uint64_t[]){type, PF_R | PF_X, offset, base + offset, base + offset, size, size, PF_R | PF_X, 4});
}

static void add_section_headers(struct buffer *file, size_t word, uint64_t address, const struct tiny_section *sections,
                                size_t count)
{
    size_t header_size = word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    size_t names_offset = file->size + (count + 2) * header_size;
    AUTO_BUFFER struct buffer names = {0};
    buffer_add_char(&names, '\0');
    pad_to(file, file->size + header_size);
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = (i + 1) * TINY_ELF_STRIDE;
        add_fields(file, word, "44wwww44ww",
                   (const uint64_t[]){names.size, sections[i].type, sections[i].flags, address + offset, offset,
                                      sections[i].bytes.size, i + 2, 0, 4, 0});
        buffer_add(&names, sections[i].name, strlen(sections[i].name) + 1);
    }
    add_fields(file, word, "44wwww44ww", (const uint64_t[]){0, SHT_STRTAB, 0, 0, names_offset, names.size, 0, 0, 1, 0});
    buffer_add(file, names.data, names.size);
}

void tiny_elf_write(struct buffer *file, const struct unspool_arch *arch, uint64_t address,
                    const struct tiny_section *sections, size_t count)
{
    size_t word = arch->address_size;
    bool wide = word == 8;
    size_t header_size = wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    size_t end = (count * TINY_ELF_STRIDE + sections[count - 1].bytes.size + 7) & ~(size_t)7;
    buffer_add(file, wide ? ELFMAG "\2\1\1" : ELFMAG "\1\1\1", 7);
    pad_to(file, EI_NIDENT);
    add_fields(file, word, "224www4222222",
               (const uint64_t[]){ET_EXEC, arch->elf_machine, EV_CURRENT, address + TINY_ELF_STRIDE, header_size, end,
                                  0, header_size, wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr), count + 1,
                                  wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), count + 2, count + 1});
    add_segment(file, word, PT_LOAD, address, 0, end);
    for (size_t i = 0; i < count; i++)
        add_segment(file, word, sections[i].segment_type, address, (i + 1) * TINY_ELF_STRIDE, sections[i].bytes.size);
    for (size_t i = 0; i < count; i++) {
        pad_to(file, (i + 1) * TINY_ELF_STRIDE);
        if (sections[i].bytes.size > 0)
            buffer_add(file, sections[i].bytes.data, sections[i].bytes.size);
    }
    pad_to(file, end);
    add_section_headers(file, word, address, sections, count);
}

void tiny_elf_add_symbol(struct buffer *table, const struct unspool_arch *arch, uint32_t name, unsigned type,
                         uint64_t value, uint64_t size)
{
    pad_to(table, arch->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    add_fields(table, arch->address_size, arch->address_size == 8 ? "4nn112ww" : "4nn112",
               (const uint64_t[]){name, value, size, ELF32_ST_INFO(STB_GLOBAL, type), 0, 1, value, size});
}
