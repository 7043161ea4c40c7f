/* A space's memory map, and the ways to change it. */
#include "unwind/modules/internal.h"

#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/modules/regions.h"

#include <elf.h>
#include <string.h>

enum {
    MAPPING_LIMIT = 1 << 20,
};

static void mapping_release(struct mapping *mapping)
{
    module_release(mapping->module);
    free(mapping->path);
}

static void release_disowned(struct unspool_space *space)
{
    while (space->disowned.count > 0)
        module_release(space->disowned.items[--space->disowned.count]);
}

void mappings_free(struct unspool_space *space)
{
    release_disowned(space);
    free(space->disowned.items);
    for (size_t i = 0; i < space->mappings.count; i++)
        mapping_release(&space->mappings.items[i]);
    free(space->mappings.items);
}

struct mapping *space_mapping_at(const struct unspool_space *space, uint64_t address)
{
    size_t before = ARRAY_COUNT_UP_TO(&space->mappings, address);
    return before > 0 && address < space->mappings.items[before - 1].end ? &space->mappings.items[before - 1] : NULL;
}

bool space_region_at(const struct unspool_space *space, uint64_t address, struct unspool_mapping *region)
{
    const struct mapping *found = space_mapping_at(space, address);
    if (found)
        *region = (struct unspool_mapping){found->start, found->end, found->offset, found->permissions, found->path};
    return found;
}

/* Puts a copy of `added`, or nothing if that is NULL, in place of the mappings from index `first` up to `end`. */
static enum status splice_mappings(struct unspool_space *space, size_t first, size_t end, const struct mapping *added)
{
    size_t count = space->mappings.count, added_count = added != NULL;
    bool grows = added && first == end;
    if (grows && count >= MAPPING_LIMIT)
        return STATUS_OVER_BUDGET;
    AUTO_FREE char *path = added && added->path ? strdup(added->path) : NULL;
    if ((added && added->path && !path) || (grows && !ARRAY_PUSH(&space->mappings)))
        return STATUS_NO_MEMORY;
    if (added && added->module)
        added->module->references++;

    struct mapping *all = space->mappings.items;
    for (size_t i = first; i < end; i++) {
        if (all[i].module || (all[i].permissions & (UNSPOOL_EXECUTE | UNSPOOL_AS_IN_FILE)))
            space->generation++;
        mapping_release(&all[i]);
    }
    if (end < count && first + added_count != end)
        memmove(all + first + added_count, all + end, (count - end) * sizeof *all);
    space->mappings.count = count + added_count - (end - first);
    if (added) {
        all[first] = *added;
        all[first].path = TAKE(path, NULL);
    }
    return STATUS_OK;
}

/* Makes `address` a boundary between mappings. */
static enum status split(struct unspool_space *space, uint64_t address)
{
    const struct mapping *whole = space_mapping_at(space, address);
    if (!whole || whole->start == address)
        return STATUS_OK;
    size_t index = (size_t)(whole - space->mappings.items);
    struct mapping tail = *whole;
    tail.offset += address - tail.start;
    tail.start = address;
    TRY(splice_mappings(space, index + 1, index + 1, &tail));
    space->mappings.items[index].end = address;
    return STATUS_OK;
}

static enum status replace_range(struct unspool_space *space, uint64_t start, uint64_t end, const struct mapping *added)
{
    if (start >= end)
        return STATUS_CORRUPT;
    space->version++;
    release_disowned(space);
    TRY(split(space, start));
    TRY(split(space, end));
    size_t first = start ? ARRAY_COUNT_UP_TO(&space->mappings, start - 1) : 0;
    return splice_mappings(space, first, ARRAY_COUNT_UP_TO(&space->mappings, end - 1), added);
}

enum unspool_status unspool_space_remove(struct unspool_space *space, uint64_t start, uint64_t end)
{
    return (enum unspool_status)(start == end ? STATUS_OK : replace_range(space, start, end, NULL));
}

static enum status replace(struct unspool_space *space, struct mapping mapping)
{
    return replace_range(space, mapping.start, mapping.end, &mapping);
}

/* The kernel and perf give names such as [heap] and //anon to memory that has no file, and huge pages have them too. */
static bool names_a_file(const char *path)
{
    if (!path || path[0] == '\0' || path[0] == '[')
        return path && strcmp(path, "[vdso]") == 0;
    return strcmp(path, "//anon") != 0 && strcmp(path, "/anon_hugepage (deleted)") != 0 &&
           strcmp(path, "/dev/zero (deleted)") != 0 && !strstr(path, "/libhugetlbfs.tmp.");
}

enum unspool_status unspool_space_add_mapping(struct unspool_space *space, const struct unspool_mapping *mapping)
{
    return (enum unspool_status)replace(
        space, (struct mapping){.start = mapping->start,
                                .end = mapping->end,
                                .offset = mapping->offset,
                                .permissions = mapping->permissions,
                                .path = names_a_file(mapping->path) ? (char *)mapping->path : NULL});
}

static enum status add_segments(struct unspool_space *space, struct unspool_module *module, bool executable)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        uint64_t start = arch_wrap(space->access->arch, segment->address + module->load_bias);
        if (segment->type == PT_LOAD && segment->memory_size > 0 && (bool)(segment->flags & PF_X) == executable)
            TRY(replace(space, (struct mapping){.start = start,
                                                .end = start + segment->memory_size,
                                                .offset = segment->offset,
                                                .permissions = segment_permissions(segment),
                                                .path = module->path,
                                                .module = module}));
    }
    return STATUS_OK;
}

/* Code goes in last, since another segment may lie over it. */
enum status space_add_module(struct unspool_space *space, struct unspool_module *module)
{
    TRY(add_segments(space, module, false));
    return add_segments(space, module, true);
}

static enum status add_file(struct unspool_space *space, struct unspool_module *module, uint64_t load_bias)
{
    AUTO_CLOSE int fd = access_open(space->access, &module->first);
    if (fd < 0 && (fd = open_regular_file(module->path)) < 0)
        return STATUS_SYSTEM;
    struct image *image;
    TRY(image_open(fd, &image));
    TRY(module_adopt_file(module, image, load_bias));
    return space_add_module(space, module);
}

enum unspool_status unspool_space_add_file(struct unspool_space *space, const char *path, uint64_t load_bias)
{
    struct unspool_module *module = module_create(space->access, &(struct unspool_mapping){.path = path});
    enum status status = module ? add_file(space, module, load_bias) : STATUS_NO_MEMORY;
    int saved = errno;
    module_release(module);
    errno = saved;
    return (enum unspool_status)status;
}

enum unspool_status unspool_space_add_loaded(struct unspool_space *space, const char *path, uint64_t address)
{
    struct unspool_module *module = module_create(space->access, &(struct unspool_mapping){.path = path});
    enum status status = module ? module_identify_in_memory(module, address) : STATUS_NO_MEMORY;
    if (status == STATUS_OK)
        status = space_add_module(space, module);
    module_release(module);
    return (enum unspool_status)status;
}
