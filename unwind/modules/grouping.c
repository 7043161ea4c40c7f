/* Turns lines of a memory map into modules. A path is not enough to go by: one file can be loaded twice, or mapped as
 * data next to where it is loaded, and a small file's segments can all begin at offset 0. */
#include "unwind/modules/internal.h"

#include <elf.h>
#include <string.h>

enum {
    RUN_LIMIT = 64, /* mappings to either side that may be part of the same file */
};

/* Neighbouring mappings of one path, with any anonymous ones between them. */
struct run {
    struct mapping *first;
    struct mapping *end;
};

static bool may_execute(const struct mapping *mapping)
{
    return mapping->permissions & (UNSPOOL_EXECUTE | UNSPOOL_AS_IN_FILE);
}

static bool continues_run(const struct mapping *neighbour, const char *path)
{
    return !neighbour->path || strcmp(neighbour->path, path) == 0;
}

static struct run run_around(const struct unspool_space *space, struct mapping *mapping)
{
    const struct mapping *all = space->mappings.items;
    struct run run = {mapping, mapping + 1};
    while (run.first > all && mapping - run.first < RUN_LIMIT && continues_run(run.first - 1, mapping->path))
        run.first--;
    while (run.end < all + space->mappings.count && run.end - mapping < RUN_LIMIT &&
           continues_run(run.end, mapping->path))
        run.end++;
    return run;
}

static bool maps_part_of(const struct mapping *mapping, const struct image_segment *segment)
{
    return segment->type == PT_LOAD && mapping->offset < segment->offset + segment->file_size &&
           segment->offset < mapping->offset + (mapping->end - mapping->start);
}

/* The load bias at which a mapping would be a given segment. */
static uint64_t implied_bias(const struct mapping *mapping, const struct image_segment *segment)
{
    return (mapping->start - mapping->offset) - (segment->address - segment->offset);
}

static bool is_segment_of(const struct unspool_module *module, const struct mapping *mapping)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        if (maps_part_of(mapping, segment) &&
            arch_wrap(module->access->arch, implied_bias(mapping, segment)) == module->load_bias)
            return true;
    }
    return false;
}

static bool belongs_to(const struct unspool_module *module, const struct mapping *mapping)
{
    if (module->origin == HEADERS_NONE)
        return mapping->path && mapping->start > module->range.start && mapping->offset > module->first.offset;
    /* Loaders leave inaccessible gaps between segments, and some programs move their text onto anonymous huge pages. */
    if (!mapping->path || mapping->permissions == 0)
        return mapping->start >= module->range.start && mapping->end <= module->range.end;
    return is_segment_of(module, mapping);
}

static void claim(struct unspool_module *module, struct run run)
{
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++) {
        if (!mapping->module && belongs_to(module, mapping)) {
            mapping->module = module;
            module->references++;
            if (module->origin == HEADERS_NONE)
                module->range.end = MAX(module->range.end, mapping->end);
        }
    }
}

/* Whether the file is loaded to be run, rather than mapped to be read. */
static bool has_code(const struct unspool_module *module, const struct mapping *first, struct run run)
{
    for (const struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (may_execute(mapping) && (mapping == first || (!mapping->module && belongs_to(module, mapping))))
            return true;
    return false;
}

/* The first segment that the mapping can be, preferring one with the same permission to execute. */
static const struct image_segment *segment_mapped_by(const struct image *image, const struct mapping *mapping)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    const struct image_segment *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!maps_part_of(mapping, &segments[i]))
            continue;
        if (!((segment_permissions(&segments[i]) ^ mapping->permissions) & UNSPOOL_EXECUTE))
            return &segments[i];
        found = found ? found : &segments[i];
    }
    return found;
}

static enum status identify_by_file(struct unspool_module *module, const struct mapping *mapping)
{
    struct image *image = module_open_unchecked(module);
    if (!image)
        return STATUS_ABSENT;
    const struct image_segment *segment = segment_mapped_by(image, mapping);
    module->is_excerpt = segment && mapping->offset > segment->offset;
    if (segment)
        return module_adopt_file(module, image, implied_bias(mapping, segment));
    module_reject_file(module, image);
    return STATUS_ABSENT;
}

/* Leaves a module that has only a path and a range. */
static void forget_headers(struct unspool_module *module, const struct mapping *mapping)
{
    module->origin = HEADERS_NONE;
    module->opened = true;
    module->load_bias = mapping->start - mapping->offset;
    module->range = (struct range){mapping->start, mapping->end};
}

/* False if the mapping is not the start of an ELF file. */
static bool identify(struct unspool_module *module, const struct mapping *mapping)
{
    enum status status = STATUS_ABSENT;
    if (mapping->offset == 0 && !(module->access->options.flags & UNSPOOL_SPACE_BARE_METAL))
        status = module_identify_in_memory(module, mapping->start);
    if (status == STATUS_CORRUPT)
        return false;
    /* With no earlier mapping to go by, code at offset 0 may be a small file's second segment. */
    if (status == STATUS_OK && (mapping->permissions & UNSPOOL_EXECUTE) && !module_is_vdso(module) &&
        !(elf_headers_find(module->headers, PT_LOAD)->flags & PF_X)) {
        module->build_id_size = 0;
        if (identify_by_file(module, mapping) != STATUS_OK)
            return module_identify_in_memory(module, mapping->start) == STATUS_OK;
        return true;
    }
    if (status != STATUS_OK)
        status = identify_by_file(module, mapping);
    if (status != STATUS_OK || (module->origin == HEADERS_FROM_FILE && !module->image))
        forget_headers(module, mapping);
    return true;
}

static bool code_follows(const struct mapping *first, struct run run)
{
    for (const struct mapping *mapping = first; mapping < run.end; mapping++)
        if (mapping->path && !mapping->module && may_execute(mapping))
            return true;
    return false;
}

/* Reading a device's memory can change the device. */
static bool is_device(const char *path)
{
    return strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0;
}

static void found_module(struct unspool_space *space, struct mapping *first, struct run run)
{
    if (is_device(first->path) || !code_follows(first, run))
        return;
    struct unspool_mapping line = {first->start, first->end, first->offset, first->permissions, first->path};
    struct unspool_module *module = module_create(space->access, &line);
    if (module && identify(module, first) && has_code(module, first, run)) {
        first->module = module;
        claim(module, run);
    } else {
        module_release(module);
    }
}

static void group_run(struct unspool_space *space, struct run run)
{
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (mapping->path && mapping->module && !mapping->module->prepared)
            claim(mapping->module, run);
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++) {
        if (mapping->path && !mapping->module && mapping->examined != space->version) {
            mapping->examined = space->version;
            found_module(space, mapping, run);
        }
    }
}

struct unspool_module *mapping_module(struct unspool_space *space, struct mapping *mapping)
{
    if (mapping->module || mapping->examined == space->version)
        return mapping->module;
    if (mapping->path)
        group_run(space, run_around(space, mapping));
    else if (may_execute(mapping) && mapping > space->mappings.items && mapping[-1].path)
        group_run(space, run_around(space, mapping - 1));
    mapping->examined = space->version;
    return mapping->module;
}
