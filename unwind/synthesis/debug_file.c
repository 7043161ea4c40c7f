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
static size_t put_segments(struct elf_writer *writer)
{
    size_t count, kept = 0;
    const struct image_segment *segments = image_segments(writer->synthesis->image, &count);
    for (size_t i = 0; i < count; i++) {
        struct image_segment segment = segments[i];
        if (segment.type != PT_LOAD)
            continue;
        segment.file_size = 0;
        elf_encode_segment(writer->synthesis->arch, &segment, &writer->body);
        kept++;
    }
    return kept;
}

static enum status write_hollow(const struct synthesis *synthesis, bool stands_alone, struct buffer *out)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    AUTO_CFI_OUTPUT struct cfi_output frames = {0};
    TRY(elf_writer_begin(&writer, synthesis));
    TRY(cfi_write(synthesis, &frames));
    size_t header_size = elf_header_size(synthesis->arch);
    buffer_extend(&writer.body, header_size);
    size_t segment_count = put_segments(&writer);
    hollow_sections(&writer);
    if (stands_alone && image_build_id(synthesis->image).size)
        put_build_id(&writer);
    if (frames.bytes.size)
        elf_writer_put(&writer, 0, ".debug_frame",
                       (struct section_header){.type = SHT_PROGBITS, .alignment = synthesis->arch->address_size},
                       &frames.bytes);
    elf_writer_put_symbols(&writer, stands_alone);
    TRY(elf_writer_finish(&writer, header_size, segment_count));
    memcpy(writer.body.data, writer.header, header_size);
    *out = writer.body;
    writer.body = (struct buffer){0};
    return STATUS_OK;
}

enum status write_debug_file(const struct synthesis *synthesis, struct buffer *out)
{
    return write_hollow(synthesis, true, out);
}

enum status write_companion(const struct synthesis *synthesis, struct buffer *out)
{
    return write_hollow(synthesis, false, out);
}
