/* Every byte of the original but its header stays where it was. A new segment, beyond all the others, holds the
 * program headers, the index, and one .eh_frame with the old entries and the new. */
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/synthesis/cfi_writer.h"
#include "unwind/synthesis/elf_writer.h"
#include "unwind/synthesis/encode.h"
#include "unwind/synthesis/formats.h"
#include "unwind/tables/cfi.h"

#include <elf.h>
#include <string.h>

enum {
    LARGEST_PAGE = 64 << 10,
    COPY_SIZE = 64 << 10,
    ADDED_SEGMENTS = 2,
    POINTER_U32 = 0x03,
    POINTER_OMITTED = 0xff,
};

static uint64_t round_up(uint64_t value, uint64_t alignment)
{
    return value + -value % alignment;
}

/* Fixes one pointer of a table that moves from `section` to `output`. */
static bool move_pointer(const struct synthesis *synthesis, const struct cfi_section *section, uint64_t place,
                         unsigned encoding, struct cfi_output *output)
{
    const struct unspool_arch *arch = synthesis->arch;
    size_t size = cfi_pointer_size(arch, encoding), offset = (size_t)(place - section->address);
    if (!place || encoding == POINTER_OMITTED)
        return true;
    if (!size || offset > output->bytes.size || size > output->bytes.size - offset)
        return false;
    struct cursor original = cursor_make(module_file_bytes(synthesis->module, place, size), arch->big_endian);
    uint64_t value = cursor_unsigned(&original, size);
    /* The loader would relocate an absolute pointer where it was. */
    if ((encoding & POINTER_BASE_MASK) != POINTER_PC_RELATIVE)
        return (encoding & POINTER_BASE_MASK) != POINTER_ABSOLUTE || !module_layout(synthesis->module)->relocatable;
    if (value != 0)
        encode_patch(&output->bytes, offset, value - (output->address - (section->address - synthesis->bias)), size,
                     arch->big_endian);
    return size >= 4;
}

/* Readers take an entry's place as an offset in the section, so the old entries cannot stay behind. */
static enum status move_eh_frame(const struct synthesis *synthesis, struct cfi_output *output)
{
    _Alignas(16) uint8_t memory[4096];
    struct arena scratch = {memory, sizeof memory, 0};
    struct table_query query = {synthesis->arch, synthesis->module, space_memory(synthesis->space), &scratch, 0};
    struct cfi_section section;
    struct fde fde = {0};
    TRY(cfi_eh_frame(&query, &section));
    for (uint64_t offset = 0, next = section.size; next; offset = next, scratch.used = 0) {
        enum status status = cfi_read_fde(&query, &section, offset, &fde, &next);
        struct span rest = module_file_bytes(synthesis->module, section.address + offset, 4);
        uint64_t size = rest.size < 4 ? 0 : 4 + bytes_load(rest.data, 4, synthesis->arch->big_endian);
        if (size <= 4)
            break;
        rest = module_file_bytes(synthesis->module, section.address + offset, size);
        if ((status != STATUS_OK && status != STATUS_ABSENT) || rest.size < size)
            return STATUS_UNSUPPORTED;
        buffer_add(&output->bytes, rest.data, (size_t)size);
        if (status == STATUS_ABSENT)
            continue;
        if (!move_pointer(synthesis, &section, fde.start_place, fde.cie.pointer_encoding, output) ||
            !move_pointer(synthesis, &section, fde.lsda_place, fde.cie.lsda_encoding, output) ||
            !move_pointer(synthesis, &section, fde.cie.personality_place, fde.cie.personality_encoding, output))
            return output->bytes.failed ? STATUS_NO_MEMORY : STATUS_UNSUPPORTED;
        if (fde.function.start < fde.function.end && module_segment_at(synthesis->module, fde.function.start) &&
            !ARRAY_ADD(&output->index, (struct fde_place){fde.function.start - synthesis->bias, offset}))
            return STATUS_NO_MEMORY;
    }
    return ARRAY_SORT(&output->index) ? STATUS_OK : STATUS_NO_MEMORY;
}

static void encode_index(const struct unspool_arch *arch, const struct cfi_output *frames, uint64_t address,
                         struct buffer *out)
{
    const uint8_t head[] = {1, POINTER_PC_RELATIVE | POINTER_SIGNED | POINTER_U32, POINTER_U32,
                            POINTER_DATA_RELATIVE | POINTER_SIGNED | POINTER_U32};
    buffer_add(out, head, sizeof head);
    encode_integer(out, frames->address - (address + sizeof head), 4, arch->big_endian);
    encode_integer(out, frames->index.count, 4, arch->big_endian);
    for (size_t i = 0; i < frames->index.count; i++) {
        encode_integer(out, frames->index.items[i].start - address, 4, arch->big_endian);
        encode_integer(out, frames->address + frames->index.items[i].offset - address, 4, arch->big_endian);
    }
}

/* Older kernels tell a program where its headers are by their offset from the first segment, so the new one keeps that
 * one's distance between address and offset. The file has a hole where the program has its zeroed data. */
static struct image_segment place_segment(const struct image *image)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count), *first = NULL;
    uint64_t end = 0;
    for (const struct image_segment *segment = segments; segment < segments + count; segment++) {
        if (segment->type != PT_LOAD)
            continue;
        first = first ? first : segment;
        end = MAX(end, segment->address + segment->memory_size);
    }
    uint64_t base = first ? first->address - first->offset : 0;
    uint64_t offset = round_up(MAX(end - base, image_file_size(image)), LARGEST_PAGE);
    return (struct image_segment){PT_LOAD,       PF_R,          offset,
                                  base + offset, base + offset, .alignment = first ? first->alignment : 1};
}

static size_t encode_segments(const struct synthesis *synthesis, const struct image_segment *added,
                              const struct image_segment *index, struct buffer *out)
{
    const struct unspool_arch *arch = synthesis->arch;
    size_t count, last_load = 0, total = ADDED_SEGMENTS;
    const struct image_segment *segments = image_segments(synthesis->image, &count);
    for (size_t i = 0; i < count; i++) {
        last_load = segments[i].type == PT_LOAD ? i : last_load;
        total += segments[i].type != PT_GNU_EH_FRAME;
    }
    for (size_t i = 0; i < count; i++) {
        struct image_segment segment = segments[i];
        uint64_t size = total * elf_segment_size(arch);
        if (segment.type == PT_PHDR)
            segment = (struct image_segment){PT_PHDR,        PF_R, added->offset, added->address,
                                             added->address, size, size,          segment.alignment};
        if (segment.type != PT_GNU_EH_FRAME)
            elf_encode_segment(arch, &segment, out);
        if (i == last_load)
            elf_encode_segment(arch, added, out);
    }
    elf_encode_segment(arch, index, out);
    return total;
}

static void retire_sections(struct elf_writer *writer)
{
    for (size_t i = 1; i < writer->sections.count; i++) {
        struct section_header *section = &writer->sections.items[i];
        if (strcmp(elf_writer_name(writer, section), ".eh_frame") == 0)
            elf_writer_rename(writer, section, ".original.eh_frame");
        else if (strcmp(elf_writer_name(writer, section), ".eh_frame_hdr") == 0)
            elf_writer_rename(writer, section, ".original.eh_frame_hdr");
    }
}

static enum status add_loaded_tables(struct elf_writer *writer)
{
    const struct synthesis *synthesis = writer->synthesis;
    const struct unspool_arch *arch = synthesis->arch;
    struct image_segment added = place_segment(synthesis->image);
    size_t count;
    image_segments(synthesis->image, &count);
    size_t room = (size_t)round_up((count + ADDED_SEGMENTS) * elf_segment_size(arch), 8);
    AUTO_CFI_OUTPUT struct cfi_output frames = {
        .is_eh_frame = true, .is_complete = true, .address = added.address + room};
    TRY(move_eh_frame(synthesis, &frames));
    TRY(cfi_write(synthesis, &frames));
    encode_integer(&frames.bytes, 0, 4, arch->big_endian);
    encode_padding(&frames.bytes, 4);
    if (!ARRAY_SORT(&frames.index))
        return STATUS_NO_MEMORY;
    AUTO_BUFFER struct buffer index = {0}, headers = {0};
    uint64_t index_at = room + frames.bytes.size, index_address = added.address + index_at;
    encode_index(arch, &frames, index_address, &index);
    added.file_size = added.memory_size = index_at + index.size;
    uint64_t end = added.address + added.memory_size;
    if (end != arch_wrap(arch, end) ||
        end - (module_layout(synthesis->module)->text.start - synthesis->bias) > INT32_MAX)
        return STATUS_OVER_BUDGET;

    count = encode_segments(synthesis, &added,
                            &(struct image_segment){PT_GNU_EH_FRAME, PF_R, added.offset + index_at, index_address,
                                                    index_address, index.size, index.size, 4},
                            &headers);
    encode_padding(&headers, room);
    writer->body_offset = added.offset;
    buffer_add(&writer->body, buffer_string(&headers), headers.size);
    writer->body.failed |= headers.failed;
    retire_sections(writer);
    struct section_header section = {0, SHT_PROGBITS, SHF_ALLOC, frames.address, .alignment = 4};
    elf_writer_put(writer, 0, ".eh_frame", section, &frames.bytes);
    section.address = index_address;
    elf_writer_put(writer, 0, ".eh_frame_hdr", section, &index);
    elf_writer_put_symbols(writer);
    return elf_writer_finish(writer, added.offset, count);
}

/* A new segment would be flashed, so firmware gets only what a debugger reads. */
static enum status add_unloaded_tables(struct elf_writer *writer)
{
    const struct synthesis *synthesis = writer->synthesis;
    AUTO_CFI_OUTPUT struct cfi_output frames = {0};
    const struct image_section *old = image_section_named(synthesis->image, ".debug_frame");
    struct span old_bytes = {0};
    if (old)
        TRY(image_section_bytes(synthesis->image, old, &old_bytes));
    if (old_bytes.size)
        buffer_add(&frames.bytes, old_bytes.data, old_bytes.size);
    TRY(cfi_write(synthesis, &frames));
    writer->body_offset = round_up(image_file_size(synthesis->image), 8);
    elf_writer_put(writer, old && writer->has_own_sections ? (uint32_t)old->index : 0, ".debug_frame",
                   (struct section_header){.type = SHT_PROGBITS, .alignment = synthesis->arch->address_size},
                   &frames.bytes);
    elf_writer_put_symbols(writer);
    size_t count;
    image_segments(synthesis->image, &count);
    return elf_writer_finish(writer, elf_writer_segments_offset(writer), count);
}

static bool write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

static enum status copy_file(const struct image *image, int fd)
{
    AUTO_FREE uint8_t *bytes = malloc(COPY_SIZE);
    if (!bytes)
        return STATUS_NO_MEMORY;
    for (uint64_t offset = 0; offset < image_file_size(image); offset += COPY_SIZE) {
        size_t size = (size_t)MIN(image_file_size(image) - offset, (uint64_t)COPY_SIZE);
        if (!image_read(image, offset, bytes, size))
            return STATUS_UNREADABLE;
        if (!write_at(fd, bytes, size, offset))
            return STATUS_SYSTEM;
    }
    return STATUS_OK;
}

enum status write_augmented_copy(const struct synthesis *synthesis, int fd)
{
    AUTO_ELF_WRITER struct elf_writer writer;
    TRY(elf_writer_begin(&writer, synthesis));
    TRY(image_is_firmware(synthesis->image) ? add_unloaded_tables(&writer) : add_loaded_tables(&writer));
    TRY(copy_file(synthesis->image, fd));
    return write_at(fd, writer.header, elf_header_size(synthesis->arch), 0) &&
                   write_at(fd, writer.body.data, writer.body.size, writer.body_offset)
               ? STATUS_OK
               : STATUS_SYSTEM;
}
