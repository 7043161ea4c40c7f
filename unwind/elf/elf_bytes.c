#include "unwind/elf/elf_bytes.h"

#include "arch/abi.h"
#include "arch/arch.h"
#include "base/cursor.h"

#include <elf.h>
#include <string.h>

enum {
    OTHER_COMPRESSED = 0x80,
};

static struct image_segment parse_segment(struct cursor *cursor, size_t word)
{
    struct image_segment segment = {.type = cursor_u32(cursor)};
    if (word == 8)
        segment.flags = cursor_u32(cursor);
    segment.offset = cursor_unsigned(cursor, word);
    segment.address = cursor_unsigned(cursor, word);
    segment.load_address = cursor_unsigned(cursor, word);
    segment.file_size = cursor_unsigned(cursor, word);
    segment.memory_size = cursor_unsigned(cursor, word);
    if (word == 4)
        segment.flags = cursor_u32(cursor);
    segment.alignment = cursor_unsigned(cursor, word);
    return segment;
}

enum status elf_headers_read(const struct unspool_memory *memory, uint64_t address, struct elf_headers *headers)
{
    uint8_t bytes[ELF_SEGMENT_LIMIT * sizeof(Elf64_Phdr)];
    if (!memory_read(memory, address, bytes, sizeof(Elf64_Ehdr)))
        return STATUS_UNREADABLE;
    if (memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return STATUS_CORRUPT;

    struct image_header *header = &headers->header;
    size_t word = header->address_size = bytes[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    header->big_endian = bytes[EI_DATA] == ELFDATA2MSB;
    struct cursor cursor = cursor_make((struct span){bytes, sizeof bytes}, header->big_endian);
    cursor_seek(&cursor, EI_NIDENT);
    header->type = cursor_u16(&cursor);
    header->machine = cursor_u16(&cursor);
    cursor_u32(&cursor); /* e_version */
    header->entry = cursor_unsigned(&cursor, word);
    uint64_t table = cursor_unsigned(&cursor, word);
    uint64_t sections = cursor_unsigned(&cursor, word);
    header->flags = cursor_u32(&cursor);
    cursor_u16(&cursor); /* e_ehsize */
    size_t entry_size = cursor_u16(&cursor);
    unsigned count = cursor_u16(&cursor);
    uint64_t section_size = cursor_u16(&cursor);
    headers->segment_table = (struct range){table, table + count * entry_size};
    headers->section_table = (struct range){sections, sections + cursor_u16(&cursor) * section_size};
    if (entry_size != (word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
        return STATUS_CORRUPT;

    headers->count = MIN(count, ELF_SEGMENT_LIMIT);
    if (!memory_read(memory, address + table, bytes, headers->count * entry_size))
        return STATUS_UNREADABLE;
    cursor_seek(&cursor, 0);
    for (unsigned i = 0; i < headers->count; i++)
        headers->segments[i] = parse_segment(&cursor, word);
    /* patchelf moves the table to where its file offset no longer gives its address. */
    return elf_headers_find(headers, PT_LOAD) ? STATUS_OK : STATUS_UNREADABLE;
}

void elf_headers_of_image(const struct image *image, struct elf_headers *headers)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    headers->header = *image_header(image);
    headers->count = (unsigned)MIN(count, ELF_SEGMENT_LIMIT);
    for (unsigned i = 0; i < headers->count; i++)
        headers->segments[i] = segments[i];
}

const struct image_segment *elf_headers_find(const struct elf_headers *headers, uint32_t type)
{
    for (unsigned i = 0; i < headers->count; i++)
        if (headers->segments[i].type == type)
            return &headers->segments[i];
    return NULL;
}

struct range elf_headers_extent(const struct elf_headers *headers)
{
    struct range extent = {UINT64_MAX, 0};
    for (unsigned i = 0; i < headers->count; i++) {
        const struct image_segment *segment = &headers->segments[i];
        if (segment->type == PT_LOAD) {
            extent.start = MIN(extent.start, segment->address);
            extent.end = MAX(extent.end, segment->address + segment->memory_size);
        }
    }
    return extent.start < extent.end ? extent : (struct range){0};
}

struct span elf_notes_build_id(struct span notes, uint64_t alignment, bool big_endian)
{
    size_t mask = alignment == 8 ? 7 : 3;
    struct cursor cursor = cursor_make(notes, big_endian);
    while (cursor_left(&cursor) > 0) {
        uint32_t name_size = cursor_u32(&cursor);
        uint32_t size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        struct span name = cursor_take(&cursor, name_size);
        cursor_take(&cursor, -cursor.offset & mask);
        struct span contents = cursor_take(&cursor, size);
        if (type == NT_GNU_BUILD_ID && name.size == 4 && memcmp(name.data, "GNU", 4) == 0 &&
            size <= IMAGE_BUILD_ID_LIMIT)
            return contents;
        cursor_take(&cursor, -cursor.offset & mask);
    }
    return (struct span){0};
}

struct elf_symbols elf_symbols_make(const struct image_header *header, struct span entries, struct span strings)
{
    return (struct elf_symbols){header, entries, file_copy_of_memory(strings), entries.size / elf_symbol_size(header)};
}

struct elf_symbols elf_symbols_of_image(struct image *image, uint32_t type)
{
    const struct image_section *table = image ? image_section_of_type(image, type) : NULL;
    if (!table)
        return (struct elf_symbols){0};
    size_t count;
    const struct image_section *sections = image_sections(image, &count);
    struct span entries;
    const struct file_copy *strings;
    if (table->link >= count || image_section_bytes(image, table, &entries) != STATUS_OK ||
        image_section_copy(image, &sections[table->link], UINT64_MAX, &strings) != STATUS_OK)
        return (struct elf_symbols){0};
    const struct image_header *header = image_header(image);
    return (struct elf_symbols){header, entries, *strings, entries.size / elf_symbol_size(header)};
}

void elf_symbols_fetch_names(const struct elf_symbols *symbols)
{
    file_copy_get(&symbols->strings, 0, symbols->strings.room.size);
}

static bool marks_compressed_code(const struct image_header *header)
{
    const struct unspool_arch *arch = arch_by_elf(header->machine, header->address_size, header->big_endian);
    return arch && arch->elf_abi->marks_compressed_code;
}

struct image_symbol elf_symbols_get(const struct elf_symbols *symbols, size_t index)
{
    size_t size = elf_symbol_size(symbols->header);
    struct span entry = {symbols->entries.data + index * size, size};
    struct cursor cursor = cursor_make(entry, symbols->header->big_endian);
    struct image_symbol symbol;
    uint32_t name = cursor_u32(&cursor);
    if (size == sizeof(Elf32_Sym)) {
        symbol.value = cursor_u32(&cursor);
        symbol.size = cursor_u32(&cursor);
    }
    uint8_t info = cursor_u8(&cursor);
    uint8_t other = cursor_u8(&cursor);
    symbol.section = cursor_u16(&cursor);
    if (size != sizeof(Elf32_Sym)) {
        symbol.value = cursor_u64(&cursor);
        symbol.size = cursor_u64(&cursor);
    }
    symbol.type = ELF32_ST_TYPE(info);
    symbol.binding = ELF32_ST_BIND(info);
    if (symbol.type == STT_FUNC && (other & OTHER_COMPRESSED) && symbol.value)
        symbol.value |= marks_compressed_code(symbols->header);
    symbol.name = file_copy_string(&symbols->strings, name);
    symbol.name = symbol.name ? symbol.name : "";
    return symbol;
}

static inline uint64_t load_word(const uint8_t *bytes, bool wide, bool swapped)
{
    uint64_t word;
    uint32_t half;
    if (wide) {
        memcpy(&word, bytes, sizeof word);
        return swapped ? __builtin_bswap64(word) : word;
    }
    memcpy(&half, bytes, sizeof half);
    return swapped ? __builtin_bswap32(half) : half;
}

size_t elf_symbols_next_in(const struct elf_symbols *symbols, size_t index, struct range values)
{
    if (index >= symbols->count)
        return symbols->count;
    size_t word = symbols->header->address_size, size = elf_symbol_size(symbols->header);
    bool swapped = symbols->header->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    /* In both classes the value is the second word of an entry, and the size the third. */
    for (const uint8_t *entry = symbols->entries.data + index * size; index < symbols->count; index++, entry += size) {
        uint64_t value = load_word(entry + word, word == 8, swapped);
        if ((value < values.end) & (value + load_word(entry + 2 * word, word == 8, swapped) >= values.start))
            break;
    }
    return index;
}

bool elf_symbols_find(const struct elf_symbols *symbols, const char *name, struct image_symbol *symbol)
{
    elf_symbols_fetch_names(symbols);
    for (size_t i = 1; i < symbols->count; i++) {
        *symbol = elf_symbols_get(symbols, i);
        if (symbol->section != SHN_UNDEF && strcmp(symbol->name, name) == 0)
            return true;
    }
    return false;
}
