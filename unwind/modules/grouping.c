/* Turns lines of a memory map into modules. A path is not enough to go by: one file can be loaded twice, or mapped as
 * data next to where it is loaded, and a small file's segments can all begin at offset 0. */
#include "unwind/modules/internal.h"

#include "base/cleanup.h"

#include <elf.h>
#include <string.h>

enum {
    ANONYMOUS_RUN_LIMIT = 4, /* pieces into which moved text may be cut */
    RUN_LIMIT = 64,          /* mappings to either side that may be part of the same file */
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

static bool maps_part_of(const struct unspool_module *module, const struct mapping *mapping,
                         const struct image_segment *segment)
{
    uint64_t offset = module->file_offset + segment->offset;
    return segment->type == PT_LOAD && mapping->offset < offset + segment->file_size &&
           offset < mapping->offset + (mapping->end - mapping->start);
}

/* The load bias at which a mapping would be a given segment. */
static uint64_t implied_bias(const struct unspool_module *module, const struct mapping *mapping,
                             const struct image_segment *segment)
{
    return arch_wrap(module->access->arch,
                     (mapping->start - mapping->offset) - (segment->address - (module->file_offset + segment->offset)));
}

static struct range loaded_range(const struct unspool_module *module, const struct image_segment *segment)
{
    uint64_t start = arch_wrap(module->access->arch, segment->address + module->load_bias);
    return segment->type == PT_LOAD ? (struct range){start, start + segment->file_size} : (struct range){0};
}

/* Whether a mapping is, or has taken the place of, a segment that has all of `flags`. */
static bool is_segment_of(const struct unspool_module *module, const struct mapping *mapping, unsigned flags)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        struct range range = loaded_range(module, segment);
        if ((segment->flags & flags) == flags &&
            (mapping->path
                 ? maps_part_of(module, mapping, segment) && implied_bias(module, mapping, segment) == module->load_bias
                 : mapping->start < range.end && range.start < mapping->end))
            return true;
    }
    return false;
}

static bool belongs_to(const struct unspool_module *module, const struct mapping *mapping)
{
    if (module->origin == HEADERS_NONE)
        return !module->is_archive && mapping->path && mapping->start > module->range.start &&
               mapping->offset > module->first.offset;
    if (mapping->end <= module->range.start || mapping->start >= module->range.end)
        return module->is_excerpt && mapping->path && is_segment_of(module, mapping, 0);
    /* Loaders leave inaccessible gaps between segments, and some programs move their text onto anonymous huge pages. */
    bool is_inside = mapping->start >= module->range.start && mapping->end <= module->range.end;
    if (!mapping->path)
        return is_inside || (may_execute(mapping) && !module->is_excerpt && is_segment_of(module, mapping, PF_X));
    return mapping->permissions == 0 ? is_inside : is_segment_of(module, mapping, 0);
}

static void take(struct unspool_module *module, struct mapping *mapping)
{
    mapping->module = module;
    module->references++;
    if (module->origin == HEADERS_NONE)
        module->range.end = MAX(module->range.end, mapping->end);
}

static void claim(struct unspool_module *module, struct run run)
{
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (!mapping->module && belongs_to(module, mapping))
            take(module, mapping);
}

static bool maps_segment(const struct unspool_module *module, struct run run, unsigned flags, bool is_anonymous)
{
    for (const struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (!mapping->module && !mapping->path == is_anonymous && (may_execute(mapping) || !(flags & PF_X)) &&
            is_segment_of(module, mapping, flags))
            return true;
    return false;
}

/* Whether some other part of the file lies where a segment would. */
static bool is_contradicted(const struct unspool_module *module, struct run run)
{
    for (unsigned i = 0; i < module->headers->count; i++) {
        const struct image_segment *segment = &module->headers->segments[i];
        struct range range = loaded_range(module, segment);
        for (const struct mapping *mapping = run.first; range.start < range.end && mapping < run.end; mapping++)
            if (mapping->path && range_holds((struct range){mapping->start, mapping->end}, range.end - 1) &&
                mapping->permissions != 0 && !is_segment_of(module, mapping, 0))
                return true;
    }
    return false;
}

/* Whether the file is loaded to be run, rather than mapped to be read. */
static bool has_code(const struct unspool_module *module, const struct mapping *first, struct run run)
{
    if (first->permissions & UNSPOOL_EXECUTE)
        return true;
    if (module->origin != HEADERS_NONE && !module->is_excerpt)
        return !is_contradicted(module, run) &&
               (maps_segment(module, run, PF_X, false) ||
                (maps_segment(module, run, PF_X, true) && maps_segment(module, run, PF_W, false)));
    for (const struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (may_execute(mapping) &&
            (mapping == first || (mapping->path && !mapping->module && belongs_to(module, mapping))))
            return true;
    return false;
}

/* The first segment that the mapping can be, preferring one with the same permission to execute. */
static const struct image_segment *segment_mapped_by(const struct unspool_module *module, const struct image *image,
                                                     const struct mapping *mapping)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    const struct image_segment *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!maps_part_of(module, mapping, &segments[i]))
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
    const struct image_segment *segment = segment_mapped_by(module, image, mapping);
    module->is_excerpt = segment && mapping->offset > module->file_offset + segment->offset;
    if (segment)
        return module_adopt_file(module, image, implied_bias(module, mapping, segment));
    /* Other parts of an archive may follow a library. */
    if (module->file_offset)
        image_close(image);
    else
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

static bool reads_headers(const struct unspool_module *module)
{
    return !(module->access->options.flags & UNSPOOL_SPACE_BARE_METAL);
}

/* For a program that has moved its ELF header onto anonymous pages along with its text. */
static bool identify_by_moved_text(struct unspool_module *module, const struct mapping *mapping, struct run run)
{
    const struct mapping *text = mapping;
    while (text > run.first && !text[-1].path && !text[-1].module)
        text--;
    for (; text < mapping; text++) {
        if (may_execute(text) && module_identify_in_memory(module, text->start) == STATUS_OK &&
            is_segment_of(module, mapping, 0))
            return true;
        module->origin = HEADERS_NONE;
        module->build_id_size = 0;
    }
    return false;
}

static bool file_code_follows(const struct mapping *first, struct run run)
{
    for (const struct mapping *mapping = first; mapping < run.end; mapping++)
        if (mapping->path && !mapping->module && may_execute(mapping))
            return true;
    return false;
}

/* False if the mapping cannot be the first of a module. */
static bool identify(struct unspool_module *module, const struct mapping *mapping, struct run run)
{
    enum status status = reads_headers(module) ? module_identify_in_memory(module, mapping->start) : STATUS_ABSENT;
    if (status == STATUS_CORRUPT && mapping->offset == 0)
        return false;
    if (status == STATUS_OK)
        module->file_offset = mapping->offset;
    /* With no earlier mapping to go by, code at offset 0 may be a small file's second segment. */
    if (status == STATUS_OK && (mapping->permissions & UNSPOOL_EXECUTE) && !module_is_vdso(module) &&
        !(elf_headers_find(module->headers, PT_LOAD)->flags & PF_X)) {
        module->build_id_size = 0;
        if (identify_by_file(module, mapping) != STATUS_OK)
            return module_identify_in_memory(module, mapping->start) == STATUS_OK;
        return true;
    }
    if (status == STATUS_OK || (reads_headers(module) && identify_by_moved_text(module, mapping, run)))
        return true;
    if (!file_code_follows(mapping, run))
        return false;
    if (identify_by_file(module, mapping) != STATUS_OK || (module->origin == HEADERS_FROM_FILE && !module->image))
        forget_headers(module, mapping);
    return true;
}

static bool code_is_near(const struct mapping *first, struct run run)
{
    for (const struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (!mapping->module && may_execute(mapping) && (mapping >= first || !mapping->path))
            return true;
    return false;
}

static bool is_device(const char *path)
{
    return strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0;
}

bool space_is_device(const struct unspool_space *space, uint64_t address)
{
    const struct mapping *mapping = space_mapping_at(space, address);
    return mapping && mapping->path && (is_device(mapping->path) || strncmp(mapping->path, "/sys/", 5) == 0);
}

static void found_module(struct unspool_space *space, struct mapping *first, struct run run)
{
    if (is_device(first->path) || !code_is_near(first, run))
        return;
    struct unspool_mapping line = {first->start, first->end, first->offset, first->permissions, first->path};
    struct unspool_module *module = module_create(space->access, &line);
    if (module && identify(module, first, run) && has_code(module, first, run)) {
        first->module = module;
        claim(module, run);
    } else {
        module_release(module);
    }
}

static void disown(struct unspool_space *space, struct unspool_module *module, struct run run)
{
    if (!ARRAY_ADD(&space->disowned, module))
        return;
    space->generation++;
    space->listed_version = 0;
    module->references++;
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (mapping->module == module)
            module_release(TAKE(mapping->module, NULL));
}

/* A new line among a module's may be a change of protection, or something else in the place of a library that was
 * closed without our being told. Memory that has become unreadable was unmapped, or else the process has ended. */
static void reclaim(struct unspool_space *space, struct unspool_module *module, struct run run)
{
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++) {
        if (mapping->module || mapping->examined == space->version || !belongs_to(module, mapping))
            continue;
        enum status presence = module_check_presence(module);
        bool may_be_unmapped = !mapping->path && may_execute(mapping) && module->origin == HEADERS_FROM_MEMORY;
        if (presence == STATUS_OK || (presence == STATUS_UNREADABLE && !may_be_unmapped)) {
            take(module, mapping);
        } else {
            disown(space, module, run);
            return;
        }
    }
}

static void group_run(struct unspool_space *space, struct run run)
{
    struct unspool_module *latest = NULL;
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++)
        if (mapping->path && mapping->module && mapping->module != latest && !mapping->module->prepared)
            reclaim(space, latest = mapping->module, run);
    for (struct mapping *mapping = run.first; mapping < run.end; mapping++) {
        if (mapping->path && !mapping->module && mapping->examined != space->version) {
            mapping->examined = space->version;
            found_module(space, mapping, run);
        }
    }
}

/* The nearest line with a path, going by `step`. */
static void group_beside(struct unspool_space *space, struct mapping *mapping, ptrdiff_t step)
{
    ptrdiff_t index = mapping - space->mappings.items;
    for (int i = 0; i < ANONYMOUS_RUN_LIMIT && (index += step) >= 0 && (size_t)index < space->mappings.count; i++) {
        if (space->mappings.items[index].path) {
            group_run(space, run_around(space, &space->mappings.items[index]));
            return;
        }
    }
}

struct unspool_module *mapping_module(struct unspool_space *space, struct mapping *mapping)
{
    if (mapping->module || mapping->examined == space->version)
        return mapping->module;
    if (mapping->path)
        group_run(space, run_around(space, mapping));
    for (ptrdiff_t step = -1; step <= 1 && !mapping->path && !mapping->module && may_execute(mapping); step += 2)
        group_beside(space, mapping, step);
    mapping->examined = space->version;
    return mapping->module;
}
