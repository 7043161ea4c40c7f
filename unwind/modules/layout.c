/* Where a module's code and tables lie: by its program headers, refined by its sections where there is a file. */
#include "unwind/modules/internal.h"

#include "arch/abi.h"
#include "base/cursor.h"

#include <elf.h>
#include <string.h>

enum {
    ATTRIBUTES_LIMIT = 64 << 10,
    SEGMENT_SFRAME = 0x6474e554, /* PT_GNU_SFRAME */
};

unsigned segment_permissions(const struct image_segment *segment)
{
    return (segment->flags & PF_R ? UNSPOOL_READ : 0) | (segment->flags & PF_W ? UNSPOOL_WRITE : 0) |
           (segment->flags & PF_X ? UNSPOOL_EXECUTE : 0);
}

static struct range biased(const struct unspool_module *module, uint64_t address, uint64_t size)
{
    uint64_t start = arch_wrap(module->access->arch, address + module->load_bias);
    return size > 0 && start + size > start ? (struct range){start, start + size} : (struct range){0};
}

static struct range segment_range(const struct unspool_module *module, uint32_t type)
{
    const struct image_segment *segment = elf_headers_find(module->headers, type);
    return segment ? biased(module, segment->address, segment->memory_size) : (struct range){0};
}

static void widen(struct range *range, struct range part)
{
    if (range->start == range->end)
        *range = part;
    else if (part.start < part.end)
        *range = (struct range){MIN(range->start, part.start), MAX(range->end, part.end)};
}

/* The file's own header is consulted, because a debug file with the same build id has the segments and no contents. */
static const struct file_copy *copy_of(const struct image *image, const struct image_segment *loaded)
{
    size_t count = 0;
    const struct image_segment *segments = image ? image_segments(image, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (segments[i].type == PT_LOAD && segments[i].address == loaded->address &&
            segments[i].file_size == loaded->file_size && loaded->file_size <= loaded->memory_size)
            return image_segment_copy(image, &segments[i]);
    return NULL;
}

static void lay_out_segments(struct unspool_module *module)
{
    struct module_layout *layout = &module->layout;
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        struct range range = biased(module, segment->address, segment->memory_size);
        if (segment->type != PT_LOAD || range.start == range.end)
            continue;
        const struct file_copy *copy = copy_of(module->image, segment);
        layout->segments[layout->segment_count++] =
            (struct module_segment){range, segment_permissions(segment), copy ? copy->room.size : 0, copy};
        if (segment->flags & PF_X)
            widen(&layout->text, range);
    }
}

static uint32_t mode_of_attributes(const struct unspool_module *module, const struct image_section *section)
{
    struct span bytes;
    uint32_t mode = 0;
    if (section->size > ATTRIBUTES_LIMIT || image_section_bytes(module->image, section, &bytes) != STATUS_OK)
        return 0;
    for (const struct file_extension *known = module->access->arch->elf_abi->extensions; known->mode; known++)
        if (known->name && bytes.size && memmem(bytes.data, bytes.size, known->name, strlen(known->name)))
            mode |= known->mode;
    return mode;
}

static uint32_t mode_of_flags(const struct unspool_module *module)
{
    uint32_t mode = 0, segment_flags = 0;
    for (unsigned i = 0; i < module->headers->count; i++)
        segment_flags |= module->headers->segments[i].flags;
    for (const struct file_extension *known = module->access->arch->elf_abi->extensions; known && known->mode; known++)
        if ((known->flag_mask && (module->headers->header.flags & known->flag_mask) == known->flags) ||
            (segment_flags & known->segment_flag))
            mode |= known->mode;
    return mode;
}

static struct span jump_table_of(const struct unspool_module *module, const struct image_section *section)
{
    struct span bytes;
    return section->size <= ATTRIBUTES_LIMIT && image_section_bytes(module->image, section, &bytes) == STATUS_OK
               ? bytes
               : (struct span){0};
}

static void lay_out_sections(struct unspool_module *module)
{
    struct module_layout *layout = &module->layout;
    struct range text = {0};
    const struct elf_abi *abi = module->access->arch->elf_abi;
    const char *got_name = abi->got_section ? abi->got_section : ".got";
    size_t count;
    const struct image_section *sections = image_sections(module->image, &count);
    for (size_t i = 0; i < count; i++) {
        const struct image_section *section = &sections[i];
        struct range range = biased(module, section->address, section->size);
        if (abi->attributes_section && strcmp(section->name, abi->attributes_section) == 0)
            layout->code_mode |= mode_of_attributes(module, section);
        if (abi->jump_table_section && strcmp(section->name, abi->jump_table_section) == 0)
            layout->jump_table = jump_table_of(module, section);
        if (!(section->flags & SHF_ALLOC))
            continue;
        if (section->flags & SHF_EXECINSTR)
            widen(&text, range);
        else if (strcmp(section->name, ".eh_frame") == 0)
            layout->eh_frame = range;
        else if (strcmp(section->name, ".sframe") == 0)
            layout->sframe = range;
        else if (strcmp(section->name, ".ARM.exidx") == 0)
            layout->exidx = range;
        else if (strcmp(section->name, ".PARISC.unwind") == 0)
            layout->parisc_unwind = range;
        else if (strcmp(section->name, ".go.buildinfo") == 0)
            layout->is_go = true;
        else if (strcmp(section->name, got_name) == 0)
            layout->got = range.start;
        else if (strcmp(section->name, ".data.rel.ro") == 0 && !layout->relro.end)
            layout->relro = range; /* not protected on every CPU, but just as constant */
    }
    if (text.start < text.end)
        layout->text = text;
}

/* Linker scripts put it in .text, and in a stripped file nothing else says that it is not code. */
static void pass_vector_table(struct unspool_module *module)
{
    const struct unspool_arch *arch = module->access->arch;
    struct range *text = &module->layout.text;
    if (arch->bare_metal_only && arch->firmware->vector_table_size)
        text->start +=
            arch->firmware->vector_table_size(module_constant_bytes(module, text->start, VECTOR_TABLE_LIMIT), *text);
}

/* Old linkers give every library an entry point, and the i386 vDSO's is its system call stub. */
static bool can_be_run(const struct unspool_module *module, const struct dynamic_section *dynamic)
{
    uint64_t value;
    if (module_is_vdso(module))
        return false;
    if (module->headers->header.type == ET_EXEC)
        return true;
    return module->headers->header.entry != 0 &&
           (elf_headers_find(module->headers, PT_INTERP) || !dynamic_value(dynamic, DT_NEEDED, &value));
}

static void lay_out_entries(struct unspool_module *module)
{
    struct module_layout *layout = &module->layout;
    struct dynamic_section dynamic;
    dynamic_section_read(module, &dynamic);
    if (can_be_run(module, &dynamic))
        layout->entry = module_function_pointer(
            module, arch_wrap(module->access->arch, module->headers->header.entry + module->load_bias));
    layout->init = module_function_pointer(module, dynamic_address(&dynamic, DT_INIT));
    layout->fini = module_function_pointer(module, dynamic_address(&dynamic, DT_FINI));
    uint64_t got = dynamic_address(&dynamic, DT_PLTGOT);
    if (got && !module->access->arch->elf_abi->pltgot_is_not_got)
        layout->got = got;
}

bool module_is_code(const struct unspool_module *module, uint64_t address)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
            range_holds(biased(module, segment->address, segment->memory_size), address))
            return true;
    }
    return false;
}

bool module_has_true_headers(const struct unspool_module *module)
{
    return module->origin == HEADERS_FROM_MEMORY ||
           (module->origin == HEADERS_FROM_FILE && module->image && !module->is_excerpt);
}

void module_lay_out(struct unspool_module *module)
{
    if (module->laid_out)
        return;
    module->laid_out = true;
    struct module_layout *layout = &module->layout;
    module_image(module);
    layout->load_bias = module->load_bias;
    if (!module_has_true_headers(module)) {
        layout->text = module->range;
        if (module->image && !module->is_excerpt)
            lay_out_sections(module);
        return;
    }
    layout->relocatable = module->headers->header.type == ET_DYN;
    layout->code_mode = mode_of_flags(module);
    lay_out_segments(module);
    layout->relro = segment_range(module, PT_GNU_RELRO);
    layout->eh_frame_header = segment_range(module, PT_GNU_EH_FRAME);
    layout->sframe = segment_range(module, SEGMENT_SFRAME);
    if (module->access->arch->elf_abi->has_exidx)
        layout->exidx = segment_range(module, PT_ARM_EXIDX);
    if (module->image)
        lay_out_sections(module);
    pass_vector_table(module);
    lay_out_entries(module);
}

const struct module_layout *module_layout(const struct unspool_module *module)
{
    return &module->layout;
}

/* An ESP32-C6's program has a writable segment that lies over its code, only to keep the place. */
const struct module_segment *module_segment_at(const struct unspool_module *module, uint64_t address)
{
    const struct module_segment *found = NULL;
    for (const struct module_segment *segment = module->layout.segments;
         segment && segment < module->layout.segments + module->layout.segment_count; segment++) {
        if (range_holds(segment->range, address) && segment->permissions & UNSPOOL_EXECUTE)
            return segment;
        found = !found && range_holds(segment->range, address) ? segment : found;
    }
    return found;
}

static struct span bytes_from(const struct module_segment *segment, uint64_t address, uint64_t size)
{
    return segment && segment->copy ? file_copy_get(segment->copy, address - segment->range.start, size)
                                    : (struct span){0};
}

struct span module_constant_bytes(const struct unspool_module *module, uint64_t address, uint64_t size)
{
    const struct module_segment *segment = module_segment_at(module, address);
    if (segment && (segment->permissions & (UNSPOOL_WRITE | UNSPOOL_EXECUTE)) == UNSPOOL_WRITE)
        return (struct span){0};
    return bytes_from(segment, address, size);
}

struct span module_file_bytes(const struct unspool_module *module, uint64_t address, uint64_t size)
{
    return bytes_from(module_segment_at(module, address), address, size);
}

bool module_stream_bytes(const struct unspool_module *module, uint64_t address, void *buffer, size_t size)
{
    const struct module_segment *segment = module_segment_at(module, address);
    uint64_t offset = segment ? address - segment->range.start : 0;
    if (!segment || offset > segment->file_size || size > segment->file_size - offset)
        return false;
    const struct file_copy *copy = segment->copy;
    if (copy->has_chunk)
        return held_file_read(copy->file, copy->offset + offset, buffer, size);
    memcpy(buffer, copy->room.data + offset, size);
    return true;
}

size_t module_read(const struct unspool_module *module, uint64_t address, void *buffer, size_t size)
{
    struct span bytes = module_file_bytes(module, address, size);
    if (size == 0)
        return 0;
    if (bytes.size < size)
        return module_memory(module)->read(module_memory(module)->context, address, buffer, size);
    memcpy(buffer, bytes.data, size);
    return size;
}

bool module_decode(const struct unspool_module *module, struct code_point at, struct instruction *instruction)
{
    const struct unspool_arch *arch = module->access->arch;
    uint8_t bytes[INSTRUCTION_MAX_LENGTH];
    struct span code = module_file_bytes(module, at.address, sizeof bytes);
    if (code.size == 0)
        code = (struct span){bytes, module_read(module, at.address, bytes, sizeof bytes)};
    at.mode |= module->layout.code_mode;
    return arch->decode(arch, code, at, instruction) == STATUS_OK;
}

uint64_t module_function_pointer(const struct unspool_module *module, uint64_t address)
{
    const struct unspool_arch *arch = module->access->arch;
    /* Some ABIs on such a CPU have no descriptors, and then the address is that of code. */
    const struct module_segment *segment = arch->function_descriptors ? module_segment_at(module, address) : NULL;
    if (!segment || range_holds(module->layout.text, address))
        return address;
    struct span bytes = bytes_from(segment, address, arch->address_size);
    uint64_t word = bytes.size >= arch->address_size ? bytes_load(bytes.data, arch->address_size, arch->big_endian) : 0;
    if (word != 0)
        return arch_wrap(arch, word + module->load_bias);
    return memory_read_integer(module_memory(module), arch, address, arch->address_size, &word) ? word : 0;
}
