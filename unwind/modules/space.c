/* The memory map, and lookups by address. */
#include "unwind/modules/internal.h"

#include "base/cleanup.h"
#include "base/sorted.h"

#include <elf.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum {
    MAPPING_LIMIT = 1 << 20,
};

/* A counter would be global state, and an address alone is reused by the next space. */
static uint64_t first_generation(const struct unspool_space *space)
{
    uint64_t random = 0;
    struct timespec now = {0};
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return random ^ ((uint64_t)(uintptr_t)space << 16) ^ ((uint64_t)now.tv_sec << 40) ^ ((uint64_t)now.tv_nsec << 10);
}

/* Takes over one reference to `target`. */
static struct unspool_space *create(struct target *target)
{
    struct unspool_space *space = target ? calloc(1, sizeof *space) : NULL;
    if (space)
        *space = (struct unspool_space){.target = target, .version = 1, .generation = first_generation(space)};
    else
        target_release(target);
    return space;
}

enum unspool_status unspool_space_create(const struct unspool_arch *arch, const struct unspool_accessors *accessors,
                                         const struct unspool_space_options *options, struct unspool_space **space)
{
    *space = NULL;
    if (!arch)
        return UNSPOOL_UNSUPPORTED;
    *space = create(target_create(arch, accessors, options));
    return *space ? UNSPOOL_OK : UNSPOOL_NO_MEMORY;
}

enum status space_create_sibling(const struct unspool_space *original, struct unspool_space **sibling)
{
    original->target->references++;
    *sibling = create(original->target);
    return *sibling ? STATUS_OK : STATUS_NO_MEMORY;
}

static void mapping_release(struct mapping *mapping)
{
    module_release(mapping->module);
    free(mapping->path);
}

void unspool_space_destroy(struct unspool_space *space)
{
    if (!space)
        return;
    generated_free(space->generated);
    for (size_t i = 0; i < space->mappings.count; i++)
        mapping_release(&space->mappings.items[i]);
    free(space->mappings.items);
    free(space->listing.items);
    free(space->perf_map_path);
    target_release(space->target);
    free(space);
}

const struct unspool_arch *unspool_space_arch(const struct unspool_space *space)
{
    return space->target->arch;
}

const struct unspool_memory *space_memory(const struct unspool_space *space)
{
    return &space->target->accessors.memory;
}

unsigned space_flags(const struct unspool_space *space)
{
    return space->target->options.flags;
}

uint64_t space_generation(const struct unspool_space *space)
{
    return space->generation;
}

struct mapping *space_mapping_at(const struct unspool_space *space, uint64_t address)
{
    size_t before = ARRAY_COUNT_UP_TO(&space->mappings, address);
    return before > 0 && address < space->mappings.items[before - 1].end ? &space->mappings.items[before - 1] : NULL;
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

/* The kernel and perf give names such as [heap] and //anon to memory that has no file. */
static bool names_a_file(const char *path)
{
    return path && path[0] != '\0' && strcmp(path, "//anon") != 0 && (path[0] != '[' || strcmp(path, "[vdso]") == 0);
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

enum status space_add_module(struct unspool_space *space, struct unspool_module *module)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        uint64_t start = arch_wrap(space->target->arch, segment->address + module->load_bias);
        if (segment->type == PT_LOAD && segment->memory_size > 0)
            TRY(replace(space, (struct mapping){.start = start,
                                                .end = start + segment->memory_size,
                                                .offset = segment->offset,
                                                .permissions = segment_permissions(segment),
                                                .path = module->path,
                                                .module = module}));
    }
    return STATUS_OK;
}

static enum status add_file(struct unspool_space *space, struct unspool_module *module, uint64_t load_bias)
{
    AUTO_CLOSE int fd = target_open(space->target, &module->first);
    if (fd < 0 && (fd = open_regular_file(module->path)) < 0)
        return STATUS_SYSTEM;
    struct image *image;
    TRY(image_open(fd, &image));
    TRY(module_adopt_file(module, image, load_bias));
    return space_add_module(space, module);
}

enum unspool_status unspool_space_add_file(struct unspool_space *space, const char *path, uint64_t load_bias)
{
    struct unspool_module *module = module_create(space->target, &(struct unspool_mapping){.path = path});
    enum status status = module ? add_file(space, module, load_bias) : STATUS_NO_MEMORY;
    int saved = errno;
    module_release(module);
    errno = saved;
    return (enum unspool_status)status;
}

enum unspool_status unspool_space_add_loaded(struct unspool_space *space, const char *path, uint64_t address)
{
    struct unspool_module *module = module_create(space->target, &(struct unspool_mapping){.path = path});
    enum status status = module ? module_identify_in_memory(module, address) : STATUS_NO_MEMORY;
    if (status == STATUS_OK)
        status = space_add_module(space, module);
    module_release(module);
    return (enum unspool_status)status;
}

enum unspool_status unspool_space_add_perf_map(struct unspool_space *space, const char *path)
{
    char *copy = strdup(path);
    if (!copy)
        return UNSPOOL_NO_MEMORY;
    free(space->perf_map_path);
    space->perf_map_path = copy;
    unspool_space_refresh_generated(space);
    return UNSPOOL_OK;
}

void unspool_space_refresh_generated(struct unspool_space *space)
{
    generated_free(TAKE(space->generated, NULL));
    space->generation++;
}

static enum status list_modules(struct unspool_space *space)
{
    if (space->listed_version == space->version)
        return STATUS_OK;
    space->listing.count = 0;
    for (size_t i = 0; i < space->mappings.count; i++) {
        struct unspool_module *module = mapping_module(space, &space->mappings.items[i]);
        if (module)
            module->listed = false;
    }
    for (size_t i = 0; i < space->mappings.count; i++) {
        struct unspool_module *module = space->mappings.items[i].module;
        if (!module || module->listed)
            continue;
        if (!ARRAY_ADD(&space->listing, module))
            return STATUS_NO_MEMORY;
        module->listed = true;
    }
    space->listed_version = space->version;
    return STATUS_OK;
}

struct unspool_module *unspool_space_module(struct unspool_space *space, size_t index)
{
    return list_modules(space) == STATUS_OK && index < space->listing.count ? space->listing.items[index] : NULL;
}

static enum status prepare(struct unspool_space *space)
{
    TRY(list_modules(space));
    for (size_t i = 0; i < space->listing.count; i++)
        TRY(module_prepare(space->listing.items[i]));
    return generated_prepare(space);
}

enum unspool_status unspool_space_prepare(struct unspool_space *space)
{
    return (enum unspool_status)prepare(space);
}

static struct unspool_module *file_module_at(struct unspool_space *space, uint64_t address)
{
    struct mapping *mapping = space_mapping_at(space, address);
    return mapping ? mapping_module(space, mapping) : NULL;
}

/* Whether generated code can be there. A JIT may keep its code in a file that is not ELF, or in a module's own data. */
static bool may_be_generated(struct unspool_space *space, const struct unspool_module *module, uint64_t address)
{
    if (module && module->origin != HEADERS_NONE && module_is_code(module, address))
        return false;
    const struct mapping *mapping = space_mapping_at(space, address);
    if (mapping)
        return mapping->permissions & (module ? UNSPOOL_EXECUTE : UNSPOOL_EXECUTE | UNSPOOL_AS_IN_FILE);
    return !(space_flags(space) & (UNSPOOL_SPACE_ALL_MAPPED | UNSPOOL_SPACE_BARE_METAL));
}

static struct unspool_module *any_module_at(struct unspool_space *space, uint64_t address)
{
    struct unspool_module *module = file_module_at(space, address);
    struct unspool_module *generated =
        may_be_generated(space, module, address) ? generated_module_at(space, address) : NULL;
    return generated ? generated : module;
}

struct unspool_module *space_module_at(struct unspool_space *space, uint64_t address)
{
    struct unspool_module *module = any_module_at(space, address);
    if (module)
        module_lay_out(module);
    return module;
}

struct unspool_module *unspool_space_module_at(struct unspool_space *space, uint64_t address)
{
    struct unspool_module *module = space_module_at(space, address);
    return module && !module->code_list ? module : file_module_at(space, address);
}

enum code_presence space_code_at(struct unspool_space *space, uint64_t address, struct range *mapping)
{
    struct mapping *line = space_mapping_at(space, address);
    struct range found;
    if (!line) {
        if (space_flags(space) & UNSPOOL_SPACE_ALL_MAPPED)
            return CODE_ABSENT;
        const struct unspool_module *generated = any_module_at(space, address);
        if (!generated)
            return CODE_POSSIBLE;
        found = generated->range;
    } else if (line->permissions & UNSPOOL_AS_IN_FILE) {
        const struct unspool_module *module = mapping_module(space, line);
        if (!module || module->origin == HEADERS_NONE)
            return CODE_POSSIBLE;
        if (!module_is_code(module, address))
            return CODE_ABSENT;
        found = (struct range){line->start, line->end};
    } else if (line->permissions & UNSPOOL_EXECUTE) {
        found = (struct range){line->start, line->end};
    } else {
        return CODE_ABSENT;
    }
    if (mapping)
        *mapping = found;
    return CODE_PRESENT;
}

enum unspool_status unspool_space_symbol(struct unspool_space *space, uint64_t address, struct unspool_symbol *symbol)
{
    struct unspool_module *module = file_module_at(space, address);
    if (may_be_generated(space, module, address) && generated_symbol_at(space, address, symbol))
        return UNSPOOL_OK;
    return module && module_symbol_at(module, address, symbol) ? UNSPOOL_OK : UNSPOOL_ABSENT;
}
