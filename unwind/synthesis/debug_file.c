#include "base/cleanup.h"
#include "base/cursor.h"
#include "unwind/synthesis/cfi_writer.h"
#include "unwind/synthesis/elf_writer.h"
#include "unwind/synthesis/encode.h"
#include "unwind/synthesis/formats.h"

#include <elf.h>
#include <string.h>

static const char build_id_section[] = ".note.gnu.build-id";

/* Sections keep their places, for the symbols' sake, and lose their contents. */
static void hollow_sections(struct elf_writer *writer)
{
    for (size_t i = 1; i < writer->sections.count; i++) {
        struct section_header *section = &writer->sections.items[i];
        if (section->flags & SHF_ALLOC)
            *section = (struct section_header){section->name,
                                               SHT_NOBITS,
                                               section->flags & ~(uint64_t)(SHF_INFO_LINK | SHF_LINK_ORDER),
                                               section->address,
                                               section->offset,
                                               section->size,
                                               .alignment = section->alignment};
        else if (section->type != SHT_SYMTAB && section->type != SHT_STRTAB)
            *section = (struct section_header){0};
    }
}

static void put_build_id(struct elf_writer *writer)
{
    const struct synthesis *synthesis = writer->synthesis;
    struct span id = image_build_id(synthesis->image);
    AUTO_BUFFER struct buffer note = {0};
    const uint64_t fields[] = {sizeof ELF_NOTE_GNU, id.size, NT_GNU_BUILD_ID};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        encode_integer(&note, fields[i], 4, synthesis->arch->big_endian);
    buffer_add(&note, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU);
    buffer_add(&note, id.data, id.size);
    encode_padding(&note, 4);
    uint32_t index = (uint32_t)writer->sections.count - 1;
    while (index > 0 && strcmp(elf_writer_name(writer, &writer->sections.items[index]), build_id_section) != 0)
        index--;
    struct section_header section = writer->sections.items[index];
    section.type = SHT_NOTE;
    section.alignment = 4;
    elf_writer_put(writer, index, build_id_section, section, &note);
}

/* Tools work out the load bias from these. */
static size_t put_segments(struct elf_writer *writer, uint32_t flags)
{
    size_t kept = 0;
    for (size_t i = 0; i < writer->synthesis->headers->count; i++) {
        struct image_segment segment = writer->synthesis->headers->segments[i];
        if (segment.type != PT_LOAD || (segment.flags & flags) != flags)
            continue;
        segment.file_size = 0;
        segment.address += writer->shift;
        segment.load_address += writer->shift;
        elf_encode_segment(writer->synthesis->arch, &segment, &writer->body);
        kept++;
    }
    return kept;
}

static enum status begin(struct elf_writer *writer, const struct synthesis *synthesis)
{
    TRY(elf_writer_begin(writer, synthesis));
    hollow_sections(writer);
    return buffer_extend(&writer->body, elf_header_size(synthesis->arch)) ? STATUS_OK : STATUS_NO_MEMORY;
}

static enum status finish(struct elf_writer *writer, size_t segment_count, struct cfi_output *frames,
                          struct buffer *out)
{
    const struct unspool_arch *arch = writer->synthesis->arch;
    TRY(cfi_write(writer->synthesis, frames));
    if (frames->bytes.size)
        elf_writer_put(writer, 0, ".debug_frame",
                       (struct section_header){.type = SHT_PROGBITS, .alignment = arch->address_size}, &frames->bytes);
    TRY(elf_writer_finish(writer, segment_count ? elf_header_size(arch) : 0, segment_count));
    memcpy(writer->body.data, writer->header, elf_header_size(arch));
    *out = TAKE(writer->body, (struct buffer){0});
    return STATUS_OK;
}

enum status write_debug_file(const struct synthesis *synthesis, struct buffer *out)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    AUTO_CFI_OUTPUT struct cfi_output frames = {0};
    TRY(begin(&writer, synthesis));
    size_t segment_count = put_segments(&writer, 0);
    if (image_build_id(synthesis->image).size)
        put_build_id(&writer);
    elf_writer_put_symbols(&writer);
    return finish(&writer, segment_count, &frames, out);
}

static void make_library(struct elf_writer *writer)
{
    const struct unspool_arch *arch = writer->synthesis->arch;
    bytes_store(writer->header + offsetof(Elf32_Ehdr, e_type), 2, arch->big_endian, ET_DYN);
    bytes_store(writer->header + offsetof(Elf32_Ehdr, e_entry), arch->address_size, arch->big_endian, 0);
}

enum status write_companion(const struct synthesis *synthesis, uint64_t text_address, struct buffer *out)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    AUTO_CFI_OUTPUT struct cfi_output frames = {0};
    TRY(begin(&writer, synthesis));
    make_library(&writer);
    writer.sections.count = 1;
    writer.has_own_sections = false;
    struct section_header text = {0, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR,
                                  .address = arch_wrap(synthesis->arch, text_address - synthesis->bias)};
    elf_writer_put(&writer, 0, ".text", text, &(struct buffer){0});
    return finish(&writer, 0, &frames, out);
}

enum status write_stand_in(const struct synthesis *synthesis, struct buffer *out)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    AUTO_CFI_OUTPUT struct cfi_output frames = {.is_complete = true, .is_loaded = true};
    TRY(begin(&writer, synthesis));
    make_library(&writer);
    writer.shift = synthesis->bias;
    size_t segment_count = put_segments(&writer, PF_X);
    for (size_t i = 1; i < writer.sections.count; i++) {
        struct section_header *section = &writer.sections.items[i];
        section->address += section->flags & SHF_ALLOC ? writer.shift : 0;
        if ((section->flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC)
            *section = (struct section_header){0};
    }
    elf_writer_put_symbols(&writer);
    return finish(&writer, segment_count, &frames, out);
}

enum status write_lone_function(const struct synthesis *synthesis, const char *name, struct buffer *out)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    AUTO_CFI_OUTPUT struct cfi_output frames = {0};
    TRY(begin(&writer, synthesis));
    make_library(&writer);
    writer.sections.count = 1;
    writer.has_own_sections = false;
    uint64_t start = synthesis->given->range.start, size = synthesis->given->range.end - start;
    struct section_header text = {0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, .address = start};
    uint32_t section = elf_writer_put(&writer, 0, ".text", text, &(struct buffer){0});
    writer.sections.items[section].size = size;
    elf_writer_put_symbol(&writer, &(struct image_symbol){name, start, size, (uint16_t)section, STT_FUNC, STB_GLOBAL});
    return finish(&writer, 0, &frames, out);
}
