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
    NOTES_LIMIT = 4096,        /* bytes that are searched for a build id */
    LEADING_MARGIN = 64 << 10, /* decompressed beyond what is asked for, since the next request is likely to be there */
};

struct stored_section {
    struct range stretch; /* of the file, after any compression header */
    unsigned compression;
    enum status failure; /* of an attempt to make `copy` */
    struct file_copy copy;
    uint8_t *expanded; /* decompressed or relocated */
    size_t expanded_size;
    char *name; /* if it differs from the file's */
};

struct image {
    size_t references;
    unsigned readings;
    struct held_file file;
    struct image_header header;
    uint8_t build_id[IMAGE_BUILD_ID_LIMIT];
    struct range build_id_stretch;
    struct image_segment *segments;
    struct file_copy *segment_copies;
    size_t segment_count;
    struct image_section *sections;
    struct stored_section *stored;
    size_t section_count;
    char *section_names;
};

static size_t length_of(struct range stretch)
{
    return (size_t)(stretch.end - stretch.start);
}

#ifdef HAVE_LIBELF

/* An image whose tables are being read, and its descriptor if it has one. */
struct parse {
    struct image *image;
    Elf *elf;
    int fd;
    uint64_t offset;
};

/* As much of a stretch as the file holds. */
static struct range held_part(const struct image *image, uint64_t offset, uint64_t size)
{
    offset = MIN(offset, image->file.bytes.size);
    return (struct range){offset, offset + MIN(size, image->file.bytes.size - offset)};
}

static struct span read_leading(const struct parse *parse, struct range stretch, void *buffer, size_t size)
{
    size = MIN(size, length_of(stretch));
    bool is_read = parse->image->file.is_touchable
                       ? held_file_read(&parse->image->file, stretch.start, buffer, size)
                       : pread(parse->fd, buffer, size, (off_t)(parse->offset + stretch.start)) == (ssize_t)size;
    return (struct span){buffer, is_read ? size : 0};
}

static void search_notes(const struct parse *parse, struct range stretch, uint64_t alignment)
{
    struct image *image = parse->image;
    uint8_t notes[NOTES_LIMIT];
    if (image->build_id_stretch.end)
        return;
    struct span id =
        elf_notes_build_id(read_leading(parse, stretch, notes, sizeof notes), alignment, image->header.big_endian);
    if (id.size == 0)
        return;
    memcpy(image->build_id, id.data, id.size);
    image->build_id_stretch = held_part(image, stretch.start + (size_t)(id.data - notes), id.size);
    struct range rest = held_part(image, image->build_id_stretch.start, FILE_WITNESS_SIZE);
    if (length_of(rest) == FILE_WITNESS_SIZE && read_leading(parse, rest, image->file.witness, FILE_WITNESS_SIZE).size)
        image->file.witness_offset = (size_t)rest.start;
}

static enum status read_segments(struct image *image, Elf *elf)
{
    size_t count;
    if (elf_getphdrnum(elf, &count) != 0 || count == 0)
        return STATUS_OK;
    image->segments = calloc(count, sizeof *image->segments);
    image->segment_copies = calloc(count, sizeof *image->segment_copies);
    if (!image->segments || !image->segment_copies)
        return STATUS_NO_MEMORY;
    GElf_Phdr raw;
    while (image->segment_count < count && gelf_getphdr(elf, (int)image->segment_count, &raw))
        image->segments[image->segment_count++] = (struct image_segment){
            raw.p_type, raw.p_flags, raw.p_offset, raw.p_vaddr, raw.p_paddr, raw.p_filesz, raw.p_memsz, raw.p_align};
    return STATUS_OK;
}

/* Takes the compression header off a section's bytes, in either the standard form or GNU's older one. */
static enum status read_compression(const struct parse *parse, struct image_section *section,
                                    struct stored_section *stored)
{
    const struct image *image = parse->image;
    if (!(section->flags & SHF_COMPRESSED) && strncmp(section->name, ".zdebug_", 8) != 0)
        return STATUS_OK;
    uint8_t header[sizeof(Elf64_Chdr)];
    struct cursor cursor =
        cursor_make(read_leading(parse, stored->stretch, header, sizeof header), image->header.big_endian);
    size_t word = image->header.address_size;
    if (section->flags & SHF_COMPRESSED) {
        uint32_t type = cursor_u32(&cursor);
        stored->compression = type == COMPRESSION_ZLIB || type == COMPRESSION_ZSTD ? type : COMPRESSION_UNKNOWN;
        cursor_take(&cursor, word - 4);
        section->size = cursor_unsigned(&cursor, word);
        cursor_take(&cursor, word);
    } else if (cursor.size > 12 && memcmp(cursor_take(&cursor, 4).data, "ZLIB", 4) == 0) {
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
    stored->stretch.start += cursor.offset;
    return STATUS_OK;
}

static enum status read_section_names(const struct parse *parse, struct span *names)
{
    size_t index;
    GElf_Shdr raw;
    if (elf_getshdrstrndx(parse->elf, &index) != 0 || !gelf_getshdr(elf_getscn(parse->elf, index), &raw))
        return STATUS_OK;
    struct range stretch = held_part(parse->image, raw.sh_offset, raw.sh_size);
    if (!(parse->image->section_names = malloc(length_of(stretch) + 1)))
        return STATUS_NO_MEMORY;
    *names = read_leading(parse, stretch, parse->image->section_names, length_of(stretch));
    return STATUS_OK;
}

static enum status read_sections(const struct parse *parse)
{
    struct image *image = parse->image;
    Elf *elf = parse->elf;
    size_t count;
    if (elf_getshdrnum(elf, &count) != 0 || count == 0)
        return STATUS_OK;
    image->sections = calloc(count, sizeof *image->sections);
    image->stored = calloc(count, sizeof *image->stored);
    if (!image->sections || !image->stored)
        return STATUS_NO_MEMORY;
    struct span names = {0};
    TRY(read_section_names(parse, &names));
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
        image->stored[i].stretch = held_part(image, raw.sh_offset, raw.sh_size);
        TRY(read_compression(parse, &image->sections[i], &image->stored[i]));
        if (raw.sh_type == SHT_NOTE)
            search_notes(parse, image->stored[i].stretch, raw.sh_addralign);
    }
    return STATUS_OK;
}

static enum status read_tables(const struct parse *parse)
{
    struct image *image = parse->image;
    Elf *elf = parse->elf;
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
    TRY(read_sections(parse));
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct image_segment *segment = &image->segments[i];
        if (segment->type == PT_NOTE)
            search_notes(parse, held_part(image, segment->offset, segment->file_size), segment->alignment);
    }
    return STATUS_OK;
}

static size_t read_held(void *context, uint64_t offset, void *buffer, size_t size)
{
    return held_file_read(context, offset, buffer, size) ? size : 0;
}

/* libelf reads a descriptor only from its start, so it is shown a copy that holds nothing but the tables. */
static Elf *open_inner_file(struct held_file *file, struct file_copy *copy)
{
    struct elf_headers headers;
    bool has_tables = elf_headers_read(&(struct unspool_memory){read_held, file}, 0, &headers) == STATUS_OK &&
                      file_copy_begin(copy, file, 0, file->bytes.size) == STATUS_OK &&
                      file_copy_get(copy, 0, headers.segment_table.end).size > 0;
    if (!has_tables)
        return NULL;
    file_copy_get(copy, headers.section_table.start, length_of(headers.section_table));
    return elf_memory((char *)copy->room.data, copy->room.size);
}

static enum status parse(struct image *image, int fd, uint64_t offset)
{
    elf_version(EV_CURRENT);
    struct held_file *file = &image->file;
    struct file_copy tables = {0};
    Elf *elf = file->is_touchable ? elf_memory((char *)file->bytes.data, file->bytes.size)
               : offset == 0      ? elf_begin(fd, ELF_C_READ, NULL)
                                  : open_inner_file(file, &tables);
    enum status status = elf ? read_tables(&(struct parse){image, elf, fd, offset}) : STATUS_CORRUPT;
    elf_end(elf);
    file_copy_end(&tables);
    return status;
}

#else

static enum status parse(struct image *image, int fd, uint64_t offset)
{
    (void)image, (void)fd, (void)offset;
    return STATUS_UNSUPPORTED;
}

#endif

static enum status create(struct held_file file, int fd, uint64_t offset, struct image **result)
{
    struct image *image = calloc(1, sizeof *image);
    if (!image) {
        held_file_close(&file);
        return STATUS_NO_MEMORY;
    }
    image->references = 1;
    image->file = file;
    enum status status = file.bytes.size < sizeof(Elf32_Ehdr) ? STATUS_CORRUPT : parse(image, fd, offset);
    if (status == STATUS_OK)
        *result = image;
    else
        image_close(image);
    return status;
}

enum status image_open_inside(int fd, uint64_t offset, struct image **image)
{
    struct held_file file;
    TRY(held_file_open(&file, fd, offset));
    return create(file, fd, offset, image);
}

enum status image_open(int fd, struct image **image)
{
    return image_open_inside(fd, 0, image);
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
    return create(held_file_adopt(bytes, size), -1, 0, image);
}

struct image *image_retain(struct image *image)
{
    if (image)
        image->references++;
    return image;
}

void image_close(struct image *image)
{
    if (!image || --image->references > 0)
        return;
    for (size_t i = 0; i < image->section_count; i++) {
        file_copy_end(&image->stored[i].copy);
        free(image->stored[i].expanded);
        free(image->stored[i].name);
    }
    for (size_t i = 0; i < image->segment_count; i++)
        file_copy_end(&image->segment_copies[i]);
    free(image->stored);
    free(image->sections);
    free(image->section_names);
    free(image->segment_copies);
    free(image->segments);
    held_file_close(&image->file);
    free(image);
}

void image_set_user(struct image *image, struct file_user user)
{
    if (image)
        image->file.user = user;
}

void image_forget_user(struct image *image, const void *context)
{
    if (image && image->file.user.context == context)
        image->file.user = (struct file_user){0};
}

unsigned image_count_reading(struct image *image)
{
    return image->readings++;
}

void image_touch_directly(struct image *image)
{
    if (image)
        image->file.is_touchable = true;
}

const struct image_header *image_header(const struct image *image)
{
    return &image->header;
}

uint64_t image_file_size(const struct image *image)
{
    return image->file.bytes.size;
}

bool image_read(const struct image *image, uint64_t offset, void *buffer, size_t size)
{
    return held_file_read(&image->file, offset, buffer, size);
}

struct span image_build_id(const struct image *image)
{
    return (struct span){image->build_id, length_of(image->build_id_stretch)};
}

uint64_t image_build_id_offset(const struct image *image)
{
    return image->build_id_stretch.start;
}

const struct image_segment *image_segments(const struct image *image, size_t *count)
{
    *count = image->segment_count;
    return image->segments;
}

const struct file_copy *image_segment_copy(const struct image *image, const struct image_segment *segment)
{
    struct file_copy *copy = &image->segment_copies[segment - image->segments];
    return copy->room.data || file_copy_begin(copy, &image->file, segment->offset, segment->file_size) == STATUS_OK
               ? copy
               : NULL;
}

struct span image_segment_bytes(const struct image *image, const struct image_segment *segment)
{
    const struct file_copy *copy = image_segment_copy(image, segment);
    return copy ? file_copy_get(copy, 0, copy->room.size) : (struct span){0};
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

static enum status decompress(const struct image *image, struct stored_section *stored, size_t size, size_t wanted)
{
    struct file_copy packed;
    TRY(file_copy_begin(&packed, &image->file, stored->stretch.start, length_of(stored->stretch)));
    struct span input = file_copy_get(&packed, 0, packed.room.size);
    enum status status = input.size != packed.room.size ? STATUS_UNREADABLE
                         : stored->compression == COMPRESSION_ZLIB
                             ? decompress_zlib(input, stored->expanded, size, &wanted)
                             : decompress_zstd(input, stored->expanded, wanted = size);
    file_copy_end(&packed);
    if (status == STATUS_OK)
        stored->expanded_size = wanted;
    return status;
}

/* A stream cannot be resumed, so what is asked for a second time gets the whole. */
static enum status expand(struct image *image, const struct image_section *section, uint64_t end)
{
    struct stored_section *stored = &image->stored[section->index];
    const struct image_section *relocations = relocations_for(image, section);
    if (stored->compression == COMPRESSION_UNKNOWN)
        return STATUS_UNSUPPORTED;
    if (section->size > IMAGE_DECOMPRESSED_LIMIT)
        return STATUS_OVER_BUDGET;
    size_t size = (size_t)section->size;
    size_t wanted = stored->expanded || relocations ? size : (size_t)MIN(size, end + LEADING_MARGIN);
    if (!stored->expanded && !(stored->expanded = malloc(size + 1)))
        return STATUS_NO_MEMORY;
    if (stored->compression != COMPRESSION_NONE)
        TRY(decompress(image, stored, size, wanted));
    else if (!image_read(image, stored->stretch.start, stored->expanded, size))
        return STATUS_UNREADABLE;
    if (relocations) {
        stored->expanded_size = size;
        relocations_apply(image, relocations, stored->expanded, size);
    }
    stored->copy = file_copy_of_memory((struct span){stored->expanded, stored->expanded_size});
    return STATUS_OK;
}

enum status image_section_copy(struct image *image, const struct image_section *section, uint64_t end,
                               const struct file_copy **copy)
{
    if (!section || section->type == SHT_NOBITS || section->type == SHT_NULL)
        return STATUS_ABSENT;
    struct stored_section *stored = &image->stored[section->index];
    bool is_plain = stored->compression == COMPRESSION_NONE;
    if (is_plain && length_of(stored->stretch) != section->size)
        return STATUS_CORRUPT;
    end = MIN(end, section->size);
    *copy = &stored->copy;
    if (stored->copy.room.data && end <= stored->copy.room.size)
        return STATUS_OK;
    if (is_plain && !relocations_for(image, section))
        return file_copy_begin(&stored->copy, &image->file, stored->stretch.start, section->size);
    if (stored->failure == STATUS_OK)
        stored->failure = expand(image, section, end);
    return stored->failure;
}

enum status image_section_bytes(struct image *image, const struct image_section *section, struct span *bytes)
{
    *bytes = (struct span){0};
    const struct file_copy *copy;
    TRY(image_section_copy(image, section, UINT64_MAX, &copy));
    *bytes = file_copy_get(copy, 0, section->size);
    return bytes->size == section->size ? STATUS_OK : STATUS_UNREADABLE;
}

bool image_section_is_compressed(const struct image *image, const struct image_section *section)
{
    return image->stored[section->index].compression != COMPRESSION_NONE;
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
