#include "unwind/synthesis/elf_writer.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "unwind/modules/files.h"
#include "unwind/synthesis/encode.h"

#include <elf.h>
#include <string.h>

enum {
    SECTION_LIMIT = 4096,
    NAMES_LIMIT = 1 << 20,
    ENTRY_OFFSET = 24, /* in the header; two more words follow, and then the flags */
};

size_t elf_header_size(const struct unspool_arch *arch)
{
    return arch->address_size == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
}

size_t elf_segment_size(const struct unspool_arch *arch)
{
    return arch->address_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static size_t section_size(const struct unspool_arch *arch)
{
    return arch->address_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

/* `sizes` has a digit for each value, or a 'w' for the size of an address. */
static void encode_fields(const struct unspool_arch *arch, struct buffer *out, const char *sizes,
                          const uint64_t *values)
{
    for (; *sizes; sizes++)
        encode_integer(out, *values++, *sizes == 'w' ? arch->address_size : (size_t)(*sizes - '0'), arch->big_endian);
}

void elf_encode_segment(const struct unspool_arch *arch, const struct image_segment *segment, struct buffer *out)
{
    bool is_wide = arch->address_size == 8;
    encode_fields(arch, out, is_wide ? "44" : "4", (uint64_t[]){segment->type, segment->flags});
    encode_fields(arch, out, "wwwww",
                  (uint64_t[]){segment->offset, segment->address, segment->load_address, segment->file_size,
                               segment->memory_size});
    encode_fields(arch, out, is_wide ? "w" : "4w",
                  (uint64_t[]){is_wide ? segment->alignment : segment->flags, segment->alignment});
}

static void encode_section(const struct unspool_arch *arch, const struct section_header *section, struct buffer *out)
{
    encode_fields(arch, out, "44wwww44ww",
                  (uint64_t[]){section->name, section->type, section->flags, section->address, section->offset,
                               section->size, section->link, section->info, section->alignment, section->entry_size});
}

static void decode_section(struct cursor *cursor, size_t word, struct section_header *section)
{
    section->name = (uint32_t)cursor_unsigned(cursor, 4);
    section->type = (uint32_t)cursor_unsigned(cursor, 4);
    section->flags = cursor_unsigned(cursor, word);
    section->address = cursor_unsigned(cursor, word);
    section->offset = cursor_unsigned(cursor, word);
    section->size = cursor_unsigned(cursor, word);
    section->link = (uint32_t)cursor_unsigned(cursor, 4);
    section->info = (uint32_t)cursor_unsigned(cursor, 4);
    section->alignment = cursor_unsigned(cursor, word);
    section->entry_size = cursor_unsigned(cursor, word);
}

/* The header ends with five 16-bit fields: the size and count of segments, the same of sections, and the names'. */
static uint8_t *counts_of(struct elf_writer *writer)
{
    return writer->header + elf_header_size(writer->synthesis->arch) - 10;
}

static uint32_t names_index(struct elf_writer *writer)
{
    return (uint32_t)bytes_load(counts_of(writer) + 8, 2, writer->synthesis->arch->big_endian);
}

static enum status take_sections(struct elf_writer *writer, size_t count)
{
    const struct unspool_arch *arch = writer->synthesis->arch;
    const struct image *image = writer->synthesis->image;
    size_t word = arch->address_size, size = count * section_size(arch);
    AUTO_FREE uint8_t *table = malloc(size);
    if (!table)
        return STATUS_NO_MEMORY;
    if (!image_read(image, bytes_load(writer->header + ENTRY_OFFSET + 2 * word, word, arch->big_endian), table, size))
        return STATUS_CORRUPT;
    struct cursor cursor = cursor_make((struct span){table, size}, arch->big_endian);
    for (size_t i = 0; i < count; i++) {
        struct section_header *section = ARRAY_PUSH(&writer->sections);
        if (!section)
            return STATUS_NO_MEMORY;
        decode_section(&cursor, word, section);
    }
    const struct section_header *names = &writer->sections.items[names_index(writer)];
    char *text = names->size <= NAMES_LIMIT ? buffer_extend(&writer->names, (size_t)names->size) : NULL;
    if (!text || !image_read(image, names->offset, text, (size_t)names->size))
        return STATUS_CORRUPT;
    buffer_add_char(&writer->names, 0);
    return STATUS_OK;
}

static void add_section(struct elf_writer *writer, const char *name, struct section_header section)
{
    elf_writer_rename(writer, &section, name);
    writer->body.failed |= !ARRAY_ADD(&writer->sections, section);
}

/* Tools find code by its section, so a file with none gets one for each segment. */
static void stand_in_for_sections(struct elf_writer *writer)
{
    const struct image_segment *segments = writer->synthesis->headers->segments;
    size_t count = writer->synthesis->headers->count;
    add_section(writer, "", (struct section_header){0});
    for (const struct image_segment *segment = segments; segment < segments + count; segment++) {
        bool is_code = segment->flags & PF_X, is_data = segment->flags & PF_W;
        uint64_t flags = SHF_ALLOC | (is_code ? SHF_EXECINSTR : 0) | (is_data ? SHF_WRITE : 0);
        struct section_header section = {
            0, SHT_PROGBITS, flags, segment->address, segment->offset, segment->file_size, .alignment = 1};
        if (segment->type == PT_LOAD && segment->file_size)
            add_section(writer, is_code ? ".text" : is_data ? ".data" : ".rodata", section);
        section.type = SHT_NOBITS;
        section.address += section.size;
        section.offset += section.size;
        section.size = segment->memory_size - segment->file_size;
        if (segment->type == PT_LOAD && segment->memory_size > segment->file_size)
            add_section(writer, ".bss", section);
    }
}

static bool read_header(const struct synthesis *synthesis, uint8_t *header)
{
    const struct image_segment *first = elf_headers_find(synthesis->headers, PT_LOAD);
    size_t size = elf_header_size(synthesis->arch);
    if (synthesis->image)
        return image_read(synthesis->image, 0, header, size);
    return first &&
           memory_read(space_memory(synthesis->space),
                       arch_wrap(synthesis->arch, first->address - first->offset + synthesis->bias), header, size);
}

enum status elf_writer_begin(struct elf_writer *writer, const struct synthesis *synthesis)
{
    *writer = (struct elf_writer){.synthesis = synthesis};
    if (!read_header(synthesis, writer->header))
        return STATUS_CORRUPT;
    size_t count = 0;
    if (synthesis->image)
        image_sections(synthesis->image, &count);
    if (count > SECTION_LIMIT)
        return STATUS_OVER_BUDGET;
    writer->has_own_sections = names_index(writer) > 0 && names_index(writer) < count;
    if (writer->has_own_sections)
        return take_sections(writer, count);
    stand_in_for_sections(writer);
    return writer->body.failed ? STATUS_NO_MEMORY : STATUS_OK;
}

void elf_writer_free(struct elf_writer *writer)
{
    free(writer->sections.items);
    buffer_free(&writer->names);
    buffer_free(&writer->body);
}

const char *elf_writer_name(const struct elf_writer *writer, const struct section_header *section)
{
    return section->name < writer->names.size ? writer->names.data + section->name : "";
}

void elf_writer_rename(struct elf_writer *writer, struct section_header *section, const char *name)
{
    section->name = (uint32_t)writer->names.size;
    buffer_add(&writer->names, name, strlen(name) + 1);
}

uint32_t elf_writer_put(struct elf_writer *writer, uint32_t index, const char *name, struct section_header section,
                        const struct buffer *contents)
{
    section.alignment = MAX(section.alignment, 1U);
    elf_writer_rename(writer, &section, name);
    encode_padding(&writer->body, (size_t)section.alignment);
    section.offset = writer->body_offset + writer->body.size;
    section.size = contents->size;
    buffer_add(&writer->body, buffer_string(contents), contents->size);
    writer->body.failed |= contents->failed;
    if (index)
        writer->sections.items[index] = section;
    else
        writer->body.failed |= !ARRAY_ADD(&writer->sections, section);
    return index ? index : (uint32_t)writer->sections.count - 1;
}

static uint16_t section_at(const struct elf_writer *writer, uint64_t address)
{
    for (size_t i = 1; i < writer->sections.count; i++) {
        const struct section_header *section = &writer->sections.items[i];
        if ((section->flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC && address - section->address < section->size)
            return (uint16_t)i;
    }
    return SHN_ABS;
}

struct symbol_table {
    struct buffer entries;
    struct buffer strings;
    uint32_t local_count;
};

static void add_symbol(const struct unspool_arch *arch, struct symbol_table *table, const struct image_symbol *symbol,
                       uint8_t other)
{
    uint64_t name = symbol->name[0] ? table->strings.size : 0, info = (uint64_t)symbol->binding << 4 | symbol->type;
    if (name)
        buffer_add(&table->strings, symbol->name, strlen(symbol->name) + 1);
    if (arch->address_size == 8)
        encode_fields(arch, &table->entries, "4112ww",
                      (uint64_t[]){name, info, other, symbol->section, symbol->value, symbol->size});
    else
        encode_fields(arch, &table->entries, "4ww112",
                      (uint64_t[]){name, symbol->value, symbol->size, info, other, symbol->section});
    if (symbol->binding == STB_LOCAL)
        table->local_count = (uint32_t)(table->entries.size / (arch->address_size == 8 ? 24 : 16));
}

/* Each keeps its index, for any relocations that name it. A .symtab hides .dynsym, so that is repeated in its place. */
static void repeat_symbols(const struct elf_writer *writer, struct symbol_table *table)
{
    const struct synthesis *synthesis = writer->synthesis;
    struct elf_symbols own = elf_symbols_of_image(synthesis->image, SHT_SYMTAB);
    if (own.count == 0)
        own = module_dynamic_symbols(synthesis->module);
    elf_symbols_fetch_names(&own);
    for (size_t i = 1; i < own.count; i++) {
        struct image_symbol symbol = elf_symbols_get(&own, i);
        size_t other = i * elf_symbol_size(own.header) + (synthesis->arch->address_size == 8 ? 5 : 13);
        bool is_placed = symbol.section != SHN_UNDEF && symbol.section < SHN_LORESERVE;
        symbol.value += is_placed ? writer->shift : 0;
        if (is_placed && !writer->has_own_sections)
            symbol.section = section_at(writer, symbol.value);
        add_symbol(synthesis->arch, table, &symbol, other < own.entries.size ? own.entries.data[other] : 0);
    }
}

static struct symbol_table begin_table(const struct unspool_arch *arch)
{
    struct symbol_table table = {0};
    buffer_add_char(&table.strings, 0);
    add_symbol(arch, &table, &(struct image_symbol){.name = ""}, 0);
    return table;
}

/* Frees the table. */
static void put_table(struct elf_writer *writer, struct symbol_table *table)
{
    const struct synthesis *synthesis = writer->synthesis;
    uint32_t old_symbols = 0, old_strings = 0;
    for (uint32_t i = 1; i < writer->sections.count; i++) {
        const struct section_header *section = &writer->sections.items[i];
        if (section->type != SHT_SYMTAB)
            continue;
        old_symbols = i;
        old_strings =
            section->link < writer->sections.count && section->link != names_index(writer) ? section->link : 0;
    }
    uint32_t strings =
        elf_writer_put(writer, old_strings, ".strtab", (struct section_header){.type = SHT_STRTAB}, &table->strings);
    elf_writer_put(writer, old_symbols, ".symtab",
                   (struct section_header){.type = SHT_SYMTAB,
                                           .link = strings,
                                           .info = table->local_count,
                                           .alignment = synthesis->arch->address_size,
                                           .entry_size = elf_symbol_size(&synthesis->headers->header)},
                   &table->entries);
    buffer_free(&table->entries);
    buffer_free(&table->strings);
}

void elf_writer_put_symbols(struct elf_writer *writer)
{
    const struct synthesis *synthesis = writer->synthesis;
    const struct unspool_arch *arch = synthesis->arch;
    struct symbol_table table = begin_table(arch);
    repeat_symbols(writer, &table);
    for (size_t i = 0; i < synthesis->discoveries.count; i++) {
        const struct discovery *discovery = &synthesis->discoveries.items[i];
        char name[DISCOVERED_NAME_SIZE];
        uint64_t value = arch_wrap(arch, discovery->pointer - synthesis->bias + writer->shift);
        discovery_name(synthesis, discovery, name);
        add_symbol(arch, &table,
                   &(struct image_symbol){name, value, discovery->range.end - discovery->range.start,
                                          section_at(writer, value), STT_FUNC, STB_GLOBAL},
                   STV_HIDDEN);
    }
    put_table(writer, &table);
}

void elf_writer_put_symbol(struct elf_writer *writer, const struct image_symbol *only)
{
    struct symbol_table table = begin_table(writer->synthesis->arch);
    add_symbol(writer->synthesis->arch, &table, only, 0);
    put_table(writer, &table);
}

uint64_t elf_writer_segments_offset(const struct elf_writer *writer)
{
    const struct unspool_arch *arch = writer->synthesis->arch;
    return bytes_load(writer->header + ENTRY_OFFSET + arch->address_size, arch->address_size, arch->big_endian);
}

enum status elf_writer_finish(struct elf_writer *writer, uint64_t segments_offset, size_t segment_count)
{
    const struct unspool_arch *arch = writer->synthesis->arch;
    size_t word = arch->address_size;
    uint32_t names = elf_writer_put(writer, writer->has_own_sections ? names_index(writer) : 0, ".shstrtab",
                                    (struct section_header){.type = SHT_STRTAB}, &writer->names);
    encode_padding(&writer->body, word);
    bytes_store(writer->header + ENTRY_OFFSET + word, word, arch->big_endian, segments_offset);
    bytes_store(writer->header + ENTRY_OFFSET + 2 * word, word, arch->big_endian,
                writer->body_offset + writer->body.size);
    const uint64_t counts[] = {elf_segment_size(arch), segment_count, section_size(arch), writer->sections.count,
                               names};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        bytes_store(counts_of(writer) + 2 * i, 2, arch->big_endian, counts[i]);
    for (size_t i = 0; i < writer->sections.count; i++)
        encode_section(arch, &writer->sections.items[i], &writer->body);
    if (writer->body.failed)
        return STATUS_NO_MEMORY;
    uint64_t size = writer->body_offset + writer->body.size;
    return size == arch_wrap(arch, size) ? STATUS_OK : STATUS_OVER_BUDGET;
}
