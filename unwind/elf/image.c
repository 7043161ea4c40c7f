#include "unwind/elf/image.h"

#include "base/cleanup.h"
#include "base/cursor.h"
#include "unwind/elf/decompress.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/elf/relocate.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#ifdef HAVE_LIBELF
#include <gelf.h>
#endif

enum {
    COMPRESSION_NONE = 0,
    COMPRESSION_ZLIB = 1, /* these two are ch_type's values */
    COMPRESSION_ZSTD = 2,
    COMPRESSION_UNKNOWN,
    EMBEDDED_LIMIT = 256 << 20,
};

struct stored_section {
    struct span bytes; /* in the file, after any compression header */
    unsigned compression;
    enum status failure; /* of an attempt to make `copy` */
    uint8_t *copy;       /* decompressed or relocated */
    char *name;          /* if it differs from the file's */
};

struct image {
    struct span bytes;
    bool mapped;
    struct image_header header;
    struct span build_id;
    struct image_segment *segments;
    size_t segment_count;
    struct image_section *sections;
    struct stored_section *stored;
    size_t section_count;
};

/* As much of a range as the file holds. */
static struct span file_range(const struct image *image, uint64_t offset, uint64_t size)
{
    if (offset >= image->bytes.size)
        return (struct span){0};
    return (struct span){image->bytes.data + offset, (size_t)MIN(size, image->bytes.size - offset)};
}

#ifdef HAVE_LIBELF

static enum status read_segments(struct image *image, Elf *elf)
{
    size_t count;
    if (elf_getphdrnum(elf, &count) != 0 || count == 0)
        return STATUS_OK;
    if (!(image->segments = calloc(count, sizeof *image->segments)))
        return STATUS_NO_MEMORY;
    GElf_Phdr raw;
    while (image->segment_count < count && gelf_getphdr(elf, (int)image->segment_count, &raw))
        image->segments[image->segment_count++] = (struct image_segment){
            raw.p_type, raw.p_flags, raw.p_offset, raw.p_vaddr, raw.p_paddr, raw.p_filesz, raw.p_memsz, raw.p_align};
    return STATUS_OK;
}

/* Takes the compression header off a section's bytes, in either the standard form or GNU's older one. */
static enum status read_compression(const struct image *image, struct image_section *section,
                                    struct stored_section *stored)
{
    struct cursor cursor = cursor_make(stored->bytes, image->header.big_endian);
    size_t word = image->header.address_size;
    if (section->flags & SHF_COMPRESSED) {
        uint32_t type = cursor_u32(&cursor);
        stored->compression = type == COMPRESSION_ZLIB || type == COMPRESSION_ZSTD ? type : COMPRESSION_UNKNOWN;
        cursor_take(&cursor, word - 4);
        section->size = cursor_unsigned(&cursor, word);
        cursor_take(&cursor, word);
    } else if (strncmp(section->name, ".zdebug_", 8) == 0 && stored->bytes.size > 12 &&
               memcmp(cursor_take(&cursor, 4).data, "ZLIB", 4) == 0) {
        stored->compression = COMPRESSION_ZLIB;
        cursor.big_endian = true;
        section->size = cursor_u64(&cursor);
        if (!(stored->name = strdup(section->name + 1)))
            return STATUS_NO_MEMORY;
        stored->name[0] = '.';
        section->name = stored->name;
    } else {
        return STATUS_OK;
    }
    stored->bytes = cursor_take(&cursor, cursor_left(&cursor));
    return STATUS_OK;
}

static struct span section_names(const struct image *image, Elf *elf)
{
    size_t index;
    GElf_Shdr raw;
    if (elf_getshdrstrndx(elf, &index) != 0 || !gelf_getshdr(elf_getscn(elf, index), &raw))
        return (struct span){0};
    return file_range(image, raw.sh_offset, raw.sh_size);
}

static enum status read_sections(struct image *image, Elf *elf)
{
    size_t count;
    if (elf_getshdrnum(elf, &count) != 0 || count == 0)
        return STATUS_OK;
    image->sections = calloc(count, sizeof *image->sections);
    image->stored = calloc(count, sizeof *image->stored);
    if (!image->sections || !image->stored)
        return STATUS_NO_MEMORY;
    struct span names = section_names(image, elf);
    GElf_Shdr raw;
    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &raw); i++) {
        struct cursor name = cursor_make(names, false);
        cursor_seek(&name, raw.sh_name);
        image->sections[i] =
            (struct image_section){cursor_string(&name), i,           raw.sh_type, raw.sh_link,   raw.sh_info,
                                   raw.sh_flags,         raw.sh_addr, raw.sh_size, raw.sh_entsize};
        image->section_count++;
        if (raw.sh_type == SHT_NOBITS || raw.sh_type == SHT_NULL)
            continue;
        image->stored[i].bytes = file_range(image, raw.sh_offset, raw.sh_size);
        TRY(read_compression(image, &image->sections[i], &image->stored[i]));
        if (raw.sh_type == SHT_NOTE && image->build_id.size == 0)
            image->build_id = elf_notes_build_id(image->stored[i].bytes, raw.sh_addralign, image->header.big_endian);
    }
    return STATUS_OK;
}

static enum status read_tables(struct image *image, Elf *elf)
{
    GElf_Ehdr raw;
    if (elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &raw))
        return STATUS_CORRUPT;
    image->header = (struct image_header){.type = raw.e_type,
                                          .machine = raw.e_machine,
                                          .address_size = raw.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
                                          .big_endian = raw.e_ident[EI_DATA] == ELFDATA2MSB,
                                          .flags = raw.e_flags,
                                          .entry = raw.e_entry};
    TRY(read_segments(image, elf));
    TRY(read_sections(image, elf));
    for (size_t i = 0; i < image->segment_count && image->build_id.size == 0; i++) {
        const struct image_segment *segment = &image->segments[i];
        if (segment->type == PT_NOTE)
            image->build_id =
                elf_notes_build_id(image_segment_bytes(image, segment), segment->alignment, image->header.big_endian);
    }
    return STATUS_OK;
}

static enum status parse(struct image *image)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)image->bytes.data, image->bytes.size);
    enum status status = elf ? read_tables(image, elf) : STATUS_CORRUPT;
    elf_end(elf);
    return status;
}

#else

static enum status parse(struct image *image)
{
    (void)image;
    return STATUS_UNSUPPORTED;
}

#endif

static void release_bytes(struct span bytes, bool mapped)
{
    if (mapped)
        munmap((void *)bytes.data, bytes.size);
    else
        free((void *)bytes.data);
}

static enum status create(struct span bytes, bool mapped, struct image **result)
{
    struct image *image = calloc(1, sizeof *image);
    if (!image) {
        release_bytes(bytes, mapped);
        return STATUS_NO_MEMORY;
    }
    image->bytes = bytes;
    image->mapped = mapped;
    enum status status = parse(image);
    if (status == STATUS_OK)
        *result = image;
    else
        image_close(image);
    return status;
}

enum status image_open(int fd, struct image **image)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return STATUS_SYSTEM;
    if (file.st_size < (off_t)sizeof(Elf32_Ehdr))
        return STATUS_CORRUPT;
    size_t size = (size_t)file.st_size;
    if ((off_t)size != file.st_size)
        return STATUS_OVER_BUDGET;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? STATUS_SYSTEM : create((struct span){bytes, size}, true, image);
}

int open_regular_file(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return -1;
    if (!S_ISREG(file.st_mode)) {
        errno = S_ISDIR(file.st_mode) ? EISDIR : ENOEXEC;
        return -1;
    }
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

enum status image_open_path(const char *path, struct image **image)
{
    AUTO_CLOSE int fd = open_regular_file(path);
    return fd < 0 ? STATUS_SYSTEM : image_open(fd, image);
}

enum status image_adopt(void *bytes, size_t size, struct image **image)
{
    return create((struct span){bytes, size}, false, image);
}

void image_close(struct image *image)
{
    if (!image)
        return;
    for (size_t i = 0; i < image->section_count; i++) {
        free(image->stored[i].copy);
        free(image->stored[i].name);
    }
    free(image->stored);
    free(image->sections);
    free(image->segments);
    release_bytes(image->bytes, image->mapped);
    free(image);
}

const struct image_header *image_header(const struct image *image)
{
    return &image->header;
}

struct span image_file_bytes(const struct image *image)
{
    return image->bytes;
}

struct span image_build_id(const struct image *image)
{
    return image->build_id;
}

const struct image_segment *image_segments(const struct image *image, size_t *count)
{
    *count = image->segment_count;
    return image->segments;
}

struct span image_segment_bytes(const struct image *image, const struct image_segment *segment)
{
    return file_range(image, segment->offset, segment->file_size);
}

const struct image_section *image_sections(const struct image *image, size_t *count)
{
    *count = image->section_count;
    return image->sections;
}

const struct image_section *image_section_named(const struct image *image, const char *name)
{
    for (size_t i = 1; i < image->section_count; i++)
        if (image->sections[i].type != SHT_NOBITS && strcmp(image->sections[i].name, name) == 0)
            return &image->sections[i];
    return NULL;
}

const struct image_section *image_section_of_type(const struct image *image, uint32_t type)
{
    for (size_t i = 1; i < image->section_count; i++)
        if (image->sections[i].type == type)
            return &image->sections[i];
    return NULL;
}

static enum status make_copy(struct stored_section *stored, uint64_t size)
{
    if (stored->compression == COMPRESSION_UNKNOWN)
        return STATUS_UNSUPPORTED;
    if (size > IMAGE_DECOMPRESSED_LIMIT)
        return STATUS_OVER_BUDGET;
    AUTO_FREE uint8_t *bytes = malloc((size_t)size + 1);
    if (!bytes)
        return STATUS_NO_MEMORY;
    if (stored->compression == COMPRESSION_ZLIB)
        TRY(decompress_zlib(stored->bytes, bytes, (size_t)size));
    else if (stored->compression == COMPRESSION_ZSTD)
        TRY(decompress_zstd(stored->bytes, bytes, (size_t)size));
    else if (size > 0)
        memcpy(bytes, stored->bytes.data, (size_t)size);
    stored->copy = TAKE(bytes, NULL);
    return STATUS_OK;
}

enum status image_section_bytes(struct image *image, const struct image_section *section, struct span *bytes)
{
    *bytes = (struct span){0};
    if (!section || section->type == SHT_NOBITS || section->type == SHT_NULL)
        return STATUS_ABSENT;
    struct stored_section *stored = &image->stored[section->index];
    bool is_plain = stored->compression == COMPRESSION_NONE;
    if (is_plain && stored->bytes.size != section->size)
        return STATUS_CORRUPT;
    if (!stored->copy && stored->failure == STATUS_OK) {
        const struct image_section *relocations = relocations_for(image, section);
        if (!is_plain || relocations)
            stored->failure = make_copy(stored, section->size);
        if (stored->copy && relocations)
            relocations_apply(image, relocations, stored->copy, (size_t)section->size);
    }
    TRY(stored->failure);
    *bytes = stored->copy ? (struct span){stored->copy, (size_t)section->size} : stored->bytes;
    return STATUS_OK;
}

const struct image_section *image_symbol_section(const struct image *image, const struct image_symbol *symbol)
{
    bool has_one = image && symbol->section < image->section_count && symbol->section < SHN_LORESERVE;
    return has_one ? &image->sections[symbol->section] : NULL;
}

uint64_t image_symbol_address(const struct image *image, const struct image_symbol *symbol)
{
    const struct image_section *section = image_symbol_section(image, symbol);
    /* A generated object's symbols may or may not still be relative to their sections. */
    bool is_relative =
        section && image->header.type == ET_REL && (section->flags & SHF_ALLOC) && symbol->value < section->address;
    return symbol->value + (is_relative ? section->address : 0);
}

bool image_symbol_named(struct image *image, const char *name, struct image_symbol *symbol)
{
    struct elf_symbols dynamic = elf_symbols_of_image(image, SHT_DYNSYM);
    struct elf_symbols full = elf_symbols_of_image(image, SHT_SYMTAB);
    return elf_symbols_find(&dynamic, name, symbol) || elf_symbols_find(&full, name, symbol);
}

enum status image_open_embedded(struct image *image, struct image **embedded)
{
    struct span packed;
    TRY(image_section_bytes(image, image_section_named(image, ".gnu_debugdata"), &packed));
    AUTO_BUFFER struct buffer bytes = {0};
    TRY(decompress_xz(packed, EMBEDDED_LIMIT, &bytes));
    return image_adopt(TAKE(bytes.data, NULL), bytes.size, embedded);
}
