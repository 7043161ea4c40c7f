/* A core's memory. It is read rather than mapped, so that ours does not grow with it. */
#include "base/cleanup.h"
#include "target/auxv.h"
#include "target/core/core.h"
#include "target/files/executable.h"
#include "target/space.h"
#include "unwind/modules/files.h"

#include <elf.h>
#include <string.h>

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct image_segment *load = item;
    return address < load->address ? -1 : address - load->address >= load->memory_size;
}

const struct image_segment *core_load_at(const struct core *core, uint64_t address)
{
    if (!core->loads.count)
        return NULL;
    return bsearch(&address, core->loads.items, core->loads.count, sizeof *core->loads.items, compare_address);
}

size_t core_fetch(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct core *core = context;
    const struct image_segment *load = core_load_at(core, address);
    uint64_t offset = load ? address - load->address : 0;
    if (!load || offset >= load->file_size)
        return 0;
    ssize_t count = pread(core->fd, bytes, (size_t)MIN(size, load->file_size - offset), (off_t)(load->offset + offset));
    return (size_t)MAX(count, 0);
}

unsigned core_permissions(const struct image_segment *load)
{
    return (load->flags & PF_R ? UNSPOOL_READ : 0U) | (load->flags & PF_W ? UNSPOOL_WRITE : 0U) |
           (load->flags & PF_X ? UNSPOOL_EXECUTE : 0U);
}

static const struct unspool_mapping *file_at(const struct core *core, uint64_t address)
{
    for (size_t i = 0; i < core->notes.files.count; i++) {
        const struct unspool_mapping *file = &core->notes.files.items[i];
        if (range_holds((struct range){file->start, file->end}, address))
            return file;
    }
    return NULL;
}

static size_t read_mapped_file(struct process *process, const struct unspool_mapping *file, uint64_t address,
                               void *bytes, size_t size)
{
    struct core *core = process->target->context;
    if (!core->open_path || strcmp(core->open_path, file->path) != 0) {
        cleanup_close(&core->open_fd);
        core->open_fd = process->accessors.open_file(core, file);
        core->open_path = file->path;
    }
    uint64_t offset = file->offset + (address - file->start);
    size = (size_t)MIN(size, file->end - address);
    ssize_t count = pread(core->open_fd, bytes, size, (off_t)offset);
    if (count != 0)
        return (size_t)MAX(count, 0);
    /* Zeros fill the file's last page. */
    uint64_t end = (uint64_t)lseek(core->open_fd, 0, SEEK_END), padding = -end % SMALLEST_PAGE;
    size = offset - end < padding ? (size_t)MIN(size, end + padding - offset) : 0;
    memset(bytes, 0, size);
    return size;
}

/* For a core with no list of files. Past the file's part of a segment lie zeros, which were never touched. */
static size_t read_segment(const struct unspool_module *module, uint64_t address, void *bytes, size_t size)
{
    const struct module_segment *segment = module_segment_at(module, address);
    if (!segment)
        return 0;
    size = (size_t)MIN(size, segment->range.end - address);
    if (address - segment->range.start >= segment->file_size) {
        memset(bytes, 0, size);
        return size;
    }
    struct span stored = module_file_bytes(module, address, size);
    if (stored.size)
        memcpy(bytes, stored.data, MIN(stored.size, size));
    return MIN(stored.size, size);
}

/* gcore does not say which mappings are code, so each file is at first taken for a module. */
static bool is_plain_data(struct process *process, const struct unspool_mapping *file)
{
    struct unspool_mapping head = {.end = SELFMAG, .path = file->path};
    char magic[SELFMAG];
    return !core_fetch(process->target->context, file->start - file->offset, magic, sizeof magic) &&
           read_mapped_file(process, &head, 0, magic, sizeof magic) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) != 0;
}

/* A core leaves out the pages that the program has not changed. One that was cut off gives no such assurance, and a
 * file from another build must lend nothing. */
static size_t read_left_out(struct process *process, uint64_t address, void *bytes, size_t size)
{
    const struct core *core = process->target->context;
    const struct image_segment *load = core_load_at(core, address);
    bool was_cut_off = load && address - load->address < load->file_size;
    if (was_cut_off && (load->flags & PF_W))
        return 0;
    if (load)
        size = (size_t)MIN(size, load->address + load->memory_size - address);
    struct unspool_module *module = space_module_at(process->space, address);
    const struct unspool_mapping *file = file_at(core, address);
    if (module && !module_image(module) && (load || !file || !is_plain_data(process, file)))
        return 0;
    if (was_cut_off || (!load && !file))
        return process_read_through_space(process, address, bytes, size);
    if (file)
        return read_mapped_file(process, file, address, bytes, size);
    return module ? read_segment(module, address, bytes, size) : 0;
}

size_t core_read(struct process *process, uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    for (size_t count = 1; done < size && count; done += count) {
        uint8_t *into = (uint8_t *)bytes + done;
        count = core_fetch(process->target->context, address + done, into, size - done);
        if (count == 0)
            count = read_left_out(process, address + done, into, size - done);
    }
    return done;
}

static int compare_mappings(const void *left, const void *right)
{
    const struct unspool_mapping *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* gcore writes no segment for a mapping that it leaves to its file. */
static unsigned permissions_in_file(struct process *process, uint64_t address)
{
    const struct unspool_module *module = space_module_at(process->space, address);
    const struct module_segment *segment = module ? module_segment_at(module, address) : NULL;
    return segment ? segment->permissions : UNSPOOL_READ;
}

static bool list_mappings(struct process *process, struct core *core)
{
    uint64_t vdso = auxv_value(core->arch, core->notes.auxv, AT_SYSINFO_EHDR);
    for (size_t i = 0; i < core->loads.count; i++) {
        const struct image_segment *load = &core->loads.items[i];
        struct unspool_mapping mapping = {load->address, load->address + load->memory_size, 0, core_permissions(load),
                                          vdso && load->address == vdso ? "[vdso]" : NULL};
        if (!ARRAY_ADD(&core->maps.mappings, mapping))
            return false;
    }
    for (size_t i = 0; i < core->notes.files.count; i++) {
        struct unspool_mapping file = core->notes.files.items[i];
        const struct image_segment *load = core_load_at(core, file.start);
        file.permissions = load ? core_permissions(load) : permissions_in_file(process, file.start);
        if (load)
            core->maps.mappings.items[load - core->loads.items] = file;
        else if (!ARRAY_ADD(&core->maps.mappings, file))
            return false;
    }
    if (core->maps.mappings.count)
        qsort(core->maps.mappings.items, core->maps.mappings.count, sizeof(struct unspool_mapping), compare_mappings);
    return true;
}

const struct proc_maps *core_mappings(struct process *process)
{
    struct core *core = process->target->context;
    if (core->maps.mappings.count || list_mappings(process, core))
        return &core->maps;
    proc_maps_free(&core->maps);
    return NULL;
}
