/* Which file a module is. The target's memory is the authority, and a local file is used only if it agrees. */
#include "unwind/modules/internal.h"

#include "base/cleanup.h"
#include "unwind/elf/build_id.h"

#include <elf.h>
#include <string.h>

enum {
    FINGERPRINT_LIMIT = 1024, /* bytes of one segment that are searched or compared */
    INNER_FILE_REACH = 16 << 20,
    SMALLEST_PAGE_SIZE = 4096,
    VDSO_SIZE_LIMIT = 1 << 20,
    VDSO_TAIL = 8 << 10, /* room for what follows its last segment */
};

static bool is_for_arch(const struct image_header *header, const struct unspool_arch *arch)
{
    return header->machine == arch->elf_machine && header->address_size == arch->address_size &&
           header->big_endian == arch->big_endian;
}

static struct span build_id_of(const struct unspool_module *module)
{
    return (struct span){module->build_id, module->build_id_size};
}

static void set_build_id(struct unspool_module *module, struct span id)
{
    module->build_id_size = id.size;
    if (id.size > 0)
        memcpy(module->build_id, id.data, id.size);
}

static enum status set_headers(struct unspool_module *module, const struct elf_headers *headers,
                               enum header_origin origin, uint64_t load_bias)
{
    size_t size = offsetof(struct elf_headers, segments) + headers->count * sizeof *headers->segments;
    free(module->layout.segments);
    free(module->headers);
    size_t loads = 0;
    for (unsigned i = 0; i < headers->count; i++)
        loads += headers->segments[i].type == PT_LOAD;
    module->layout.segments = calloc(MAX(loads, 1), sizeof *module->layout.segments);
    module->headers = malloc(size);
    if (!module->layout.segments || !module->headers) {
        module->origin = HEADERS_NONE;
        return STATUS_NO_MEMORY;
    }
    const struct unspool_arch *arch = module->access->arch;
    struct range extent = elf_headers_extent(headers);
    memcpy(module->headers, headers, size);
    module->origin = origin;
    module->load_bias = arch_wrap(arch, load_bias);
    module->range.start = arch_wrap(arch, extent.start + load_bias);
    module->range.end = module->range.start + (extent.end - extent.start);
    return STATUS_OK;
}

/* The leading bytes of a segment, or none if they cannot all be read. */
static struct span read_fingerprint(const struct unspool_module *module, const struct image_segment *segment,
                                    uint8_t bytes[FINGERPRINT_LIMIT])
{
    size_t size = (size_t)MIN(segment->memory_size, FINGERPRINT_LIMIT);
    uint64_t address = arch_wrap(module->access->arch, segment->address + module->load_bias);
    bool read =
        size > 0 && range_holds(module->range, address) && memory_read(module_memory(module), address, bytes, size);
    return (struct span){bytes, read ? size : 0};
}

void module_read_build_id(struct unspool_module *module)
{
    for (unsigned i = 0; i < module->headers->count && module->build_id_size == 0; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        uint8_t bytes[FINGERPRINT_LIMIT];
        if (segment->type == PT_NOTE)
            set_build_id(module, elf_notes_build_id(read_fingerprint(module, segment, bytes), segment->alignment,
                                                    module->headers->header.big_endian));
    }
}

enum status module_identify_in_memory(struct unspool_module *module, uint64_t header_address)
{
    struct elf_headers headers;
    TRY(elf_headers_read(module_memory(module), header_address, &headers));
    if (!is_for_arch(&headers.header, module->access->arch))
        return STATUS_CORRUPT;
    const struct image_segment *first = elf_headers_find(&headers, PT_LOAD);
    TRY(set_headers(module, &headers, HEADERS_FROM_MEMORY, header_address - (first->address - first->offset)));
    module_read_build_id(module);
    return STATUS_OK;
}

/* Takes the module's build id from where the file keeps its own, if the target can be read there. Firmware has no
 * header in memory to find it by. */
static void read_build_id_in_place(struct unspool_module *module, const struct image *image)
{
    struct span id = image_build_id(image);
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count && id.size > 0; i++) {
        uint64_t offset = image_build_id_offset(image) - segments[i].offset;
        if (segments[i].type != PT_LOAD || offset >= segments[i].file_size)
            continue;
        uint64_t address = segments[i].address + offset + module->load_bias;
        if (memory_read(module_memory(module), arch_wrap(module->access->arch, address), module->build_id, id.size))
            module->build_id_size = id.size;
    }
}

static bool file_differs(const struct image *image, uint64_t offset, struct span fingerprint)
{
    uint8_t bytes[FINGERPRINT_LIMIT];
    return image_read(image, offset, bytes, fingerprint.size) && memcmp(bytes, fingerprint.data, fingerprint.size) != 0;
}

/* For a file with no build id: the same layout, and the same notes and table of functions where memory shows them. */
static bool resembles(const struct unspool_module *module, const struct image *image)
{
    struct elf_headers file;
    elf_headers_of_image(image, &file);
    if (file.count != module->headers->count || file.header.entry != module->headers->header.entry)
        return false;
    for (unsigned i = 0; i < file.count; i++) {
        const struct image_segment *ours = &file.segments[i], *theirs = &module->headers->segments[i];
        if (ours->type == PT_LOAD && (ours->address != theirs->address || ours->memory_size != theirs->memory_size))
            return false;
        if (ours->type != PT_NOTE && ours->type != PT_GNU_EH_FRAME)
            continue;
        uint8_t bytes[FINGERPRINT_LIMIT];
        size_t size = read_fingerprint(module, ours, bytes).size;
        if (size > 0 && size <= ours->file_size && file_differs(image, ours->offset, (struct span){bytes, size}))
            return false;
    }
    return true;
}

/* Nothing but the excerpt itself is there to compare. */
static bool excerpt_matches(const struct unspool_module *module, const struct image *image)
{
    uint8_t bytes[FINGERPRINT_LIMIT];
    uint64_t offset = MIN(module->first.offset - module->file_offset, image_file_size(image));
    size_t size =
        (size_t)MIN(sizeof bytes, MIN(image_file_size(image) - offset, module->first.end - module->first.start));
    return !memory_read(module_memory(module), module->first.start, bytes, size) ||
           !file_differs(image, offset, (struct span){bytes, size});
}

static bool matches(const struct unspool_module *module, const struct image *image)
{
    if (!is_for_arch(image_header(image), module->access->arch))
        return false;
    if (module->is_excerpt)
        return excerpt_matches(module, image);
    if (module->build_id_size == 0)
        return resembles(module, image);
    return build_ids_are_equal(image_build_id(image), build_id_of(module));
}

bool module_is_unchanged(const struct unspool_module *earlier, const struct unspool_module *now)
{
    if (earlier->load_bias != now->load_bias || strcmp(earlier->path, now->path) != 0)
        return false;
    if (now->build_id_size == 0)
        return earlier->image && resembles(now, earlier->image);
    return build_ids_are_equal(build_id_of(earlier), build_id_of(now));
}

enum status module_check_presence(const struct unspool_module *module)
{
    if (module->origin != HEADERS_FROM_MEMORY)
        return STATUS_UNREADABLE;
    const struct image_segment *first = elf_headers_find(module->headers, PT_LOAD);
    struct unspool_module *now = module_create(module->access, &module->first);
    enum status status = STATUS_NO_MEMORY;
    if (now)
        status = module_identify_in_memory(
            now, arch_wrap(module->access->arch, module->load_bias + first->address - first->offset));
    if (status == STATUS_OK && !module_is_unchanged(module, now))
        status = STATUS_ABSENT;
    module_release(now);
    return status;
}

static void add_build_id(struct buffer *text, struct span id)
{
    build_id_add_hex(text, id);
    if (id.size == 0)
        buffer_add_string(text, "none");
}

void module_reject_file(struct unspool_module *module, struct image *image)
{
    AUTO_BUFFER struct buffer reason = {0};
    if (!is_for_arch(image_header(image), module->access->arch)) {
        buffer_printf(&reason, "it is not for %s", module->access->arch->name);
    } else if (module->build_id_size == 0) {
        buffer_add_string(&reason, "its contents differ");
    } else {
        buffer_add_string(&reason, "its build id is ");
        add_build_id(&reason, image_build_id(image));
        buffer_add_string(&reason, ", and the target's is ");
        add_build_id(&reason, build_id_of(module));
    }
    module_warn(module, "%s does not match the target and is ignored: %s", module->path, buffer_string(&reason));
    module->opened = true;
    image_close(image);
}

static void keep_if_matching(struct unspool_module *module, struct image *image)
{
    module->opened = true;
    module_use_image(module, image);
    if (module->build_id_size == 0 && !module->is_excerpt)
        read_build_id_in_place(module, image);
    if (!matches(module, image)) {
        module_reject_file(module, image);
        return;
    }
    module->image = image;
    set_build_id(module, image_build_id(image));
}

enum status module_adopt_file(struct unspool_module *module, struct image *image, uint64_t load_bias)
{
    struct elf_headers headers;
    elf_headers_of_image(image, &headers);
    const struct image_segment *first = elf_headers_find(&headers, PT_LOAD);
    bool header_is_loaded = first && first->offset == 0 && !(module->access->options.flags & UNSPOOL_SPACE_BARE_METAL);
    enum status status = STATUS_ABSENT;
    if (header_is_loaded)
        status = module_identify_in_memory(module, arch_wrap(module->access->arch, first->address + load_bias));
    module->is_excerpt &= status != STATUS_OK;
    if (status != STATUS_OK)
        status = first ? set_headers(module, &headers, HEADERS_FROM_FILE, load_bias) : STATUS_CORRUPT;
    if (module->is_excerpt)
        module->range = (struct range){module->first.start, module->first.end};
    if (status == STATUS_OK)
        keep_if_matching(module, image);
    else
        image_close(image);
    return status;
}

/* The vDSO has no file, but is mapped whole, section headers and all. */
static struct image *copy_vdso(const struct unspool_module *module)
{
    uint64_t start = module->range.start;
    size_t size = (size_t)MIN(MAX(module->first.end, module->range.end + VDSO_TAIL) - start, VDSO_SIZE_LIMIT);
    void *bytes = malloc(size);
    if (!bytes)
        return NULL;
    size = module_memory(module)->read(module_memory(module)->context, start, bytes, size);
    struct image *image;
    return image_adopt(bytes, size, &image) == STATUS_OK ? image : NULL;
}

bool module_is_vdso(const struct unspool_module *module)
{
    return strcmp(module->path, "[vdso]") == 0;
}

#ifdef HAVE_LIBELF
static bool has_magic(int fd, uint64_t offset, const char magic[SELFMAG])
{
    char bytes[SELFMAG];
    return pread(fd, bytes, sizeof bytes, (off_t)offset) == sizeof bytes && memcmp(bytes, magic, sizeof bytes) == 0;
}

/* Android maps libraries straight from a zip file. A profile may know only the mapping of their code, which starts some
 * pages in. */
static bool find_inner_file(struct unspool_module *module, int fd)
{
    module->is_archive = has_magic(fd, 0, "PK\3\4");
    uint64_t reach = module->is_archive ? MIN(module->first.offset, INNER_FILE_REACH) : 0;
    for (uint64_t back = 0; back <= reach && back < module->first.offset; back += SMALLEST_PAGE_SIZE) {
        if (has_magic(fd, module->first.offset - back, ELFMAG)) {
            module->file_offset = module->first.offset - back;
            return module->is_archive = true;
        }
    }
    return false;
}
#endif

struct image *module_open_unchecked(struct unspool_module *module)
{
    module->opened = true;
    if (module_is_vdso(module))
        return copy_vdso(module);
    struct image *image = NULL;
#ifdef HAVE_LIBELF
    AUTO_CLOSE int fd = access_open(module->access, &module->first);
    enum status status = fd < 0 ? STATUS_SYSTEM : image_open_inside(fd, module->file_offset, &image);
    if (status == STATUS_CORRUPT && module->origin == HEADERS_NONE && find_inner_file(module, fd))
        status = image_open_inside(fd, module->file_offset, &image);
    if (status == STATUS_SYSTEM)
        module_warn(module, "cannot open %s: %s", module->path, strerror(errno));
    else if (status != STATUS_OK && module->origin != HEADERS_NONE)
        module_warn(module, "cannot read %s: %s", module->path,
                    status == STATUS_CORRUPT ? "it is not an ELF file" : status_text(status));
#endif
    return image;
}

struct image *module_image(struct unspool_module *module)
{
    if (!module->opened) {
        const struct unspool_module *twin = module_twin(module);
        struct image *image = twin ? image_retain(twin->image) : module_open_unchecked(module);
        if (image)
            keep_if_matching(module, image);
        module_twin(module);
    }
    return module->image;
}
