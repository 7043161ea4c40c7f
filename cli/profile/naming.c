#include "cli/profile/naming.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "base/sorted.h"
#include "cli/download.h"
#include "cli/trace.h"
#include "unwind/elf/image.h"
#include "unwind/sweep/starts.h"

#include <fcntl.h>
#include <string.h>

struct naming {
    struct tally *tally;
    struct target *target;
    const struct profile_module *module;
    const char *path;
    struct start_finder *finder; /* NULL if the file could not be read */
};

static int open_file(void *context, const struct unspool_mapping *mapping)
{
    const struct naming *naming = context;
    return strcmp(mapping->path, naming->path) == 0 ? fcntl(naming->module->fd, F_DUPFD_CLOEXEC, 0)
                                                    : open_regular_file(mapping->path);
}

static bool add_level(struct tally *tally, struct profile_site *site, uint32_t function,
                      const struct unspool_level *from)
{
    struct profile_level *level = function ? ARRAY_PUSH(&tally->levels) : NULL;
    if (!level)
        return false;
    *level =
        (struct profile_level){function, from ? string_set_add(&tally->strings, from->file) : 0, from ? from->line : 0};
    if (site->level_count++ == 0)
        site->first_level = (uint32_t)tally->levels.count - 1;
    return true;
}

/* A function with no name goes by its start; failing that, an address goes by its offset, as addr2line takes it. */
static void name_unnamed(const struct naming *naming, const struct profile_site *site, struct buffer *out)
{
    struct function function;
    char name[DISCOVERED_NAME_SIZE];
    if (naming->finder && start_finder_find(naming->finder, site->offset, &function)) {
        discovered_name(function.start.address, name);
        buffer_printf(out, "%s [%s]", name, path_base_name(naming->path));
    } else {
        buffer_printf(out, "%s+0x%llx", path_base_name(naming->path), (unsigned long long)site->offset);
    }
}

static bool take_place(const struct naming *naming, struct profile_site *site, const struct unspool_place *place)
{
    struct tally *tally = naming->tally;
    AUTO_BUFFER struct buffer unnamed = {0};
    for (size_t i = 0; i < (place ? place->level_count : 1); i++) {
        const struct unspool_level *level = place ? &place->levels[i] : NULL;
        bool is_named = level && level->function && level->function[0];
        if (!is_named && !unnamed.size)
            name_unnamed(naming, site, &unnamed);
        const char *function = is_named ? level->function : unnamed.data;
        if (!add_level(tally, site, string_set_add(&tally->strings, function), level))
            return false;
    }
    return true;
}

static struct unspool_names *look_up(struct naming *naming, struct unspool_space *space)
{
    struct unspool_names *names = unspool_names_create(space, trace_names_flags(naming->target->request));
    if (!names)
        return NULL;
    struct unspool_download_observer observer = download_observer(naming->target);
    unspool_names_observe(names, &observer);
    size_t position = 0;
    for (void *number; (number = map_next(&naming->module->sites, &position));)
        unspool_names_add(names, tally_site(naming->tally, (uint32_t)(uintptr_t)number)->offset);
    unspool_names_resolve(names);
    return names;
}

/* In order of address, so that one run of the emulator serves all the sites of a function. */
static bool take_places(const struct naming *naming, struct unspool_names *names)
{
    struct placed_site {
        uint64_t offset;
        struct profile_site *site;
    };
    ARRAY(struct placed_site) sites = {0};
    bool ok = true;
    size_t position = 0;
    for (void *number; ok && (number = map_next(&naming->module->sites, &position));) {
        struct profile_site *site = &naming->tally->sites.items[(uintptr_t)number - 1];
        ok = ARRAY_ADD(&sites, (struct placed_site){site->offset, site});
    }
    ok = ok && ARRAY_SORT(&sites);
    for (size_t i = 0; ok && i < sites.count; i++)
        ok = take_place(naming, sites.items[i].site, names ? unspool_names_place(names, sites.items[i].offset) : NULL);
    free(sites.items);
    return ok;
}

/* The file is looked at alone and unrelocated, so that an offset is an address. */
static bool name_module(struct naming *naming)
{
    struct target *target = naming->target;
    struct unspool_accessors accessors = {.open_file = open_file, .context = naming};
    bool is_open =
        naming->module->fd >= 0 &&
        process_create_space(target->processes, naming->module->arch, &accessors, UNSPOOL_SPACE_ALL_MAPPED) &&
        unspool_space_add_file(target_space(target), naming->path, 0) == UNSPOOL_OK;
    struct unspool_names *names = is_open ? look_up(naming, target_space(target)) : NULL;
    naming->finder = is_open ? start_finder_create(target_space(target), NULL) : NULL;
    bool ok = take_places(naming, names);
    start_finder_destroy(naming->finder);
    if (names)
        unspool_names_destroy(names);
    process_drop_space(target->processes);
    return ok;
}

bool tally_name_sites(struct tally *tally, struct target *target)
{
    for (size_t i = 0; i < tally->modules.count; i++) {
        const struct profile_module *module = &tally->modules.items[i];
        if (!name_module(&(struct naming){tally, target, module, string_set_get(&tally->strings, module->path), NULL}))
            return false;
    }
    for (size_t i = 0; i < tally->sites.count; i++)
        if (!tally->sites.items[i].level_count &&
            !add_level(tally, &tally->sites.items[i], tally->sites.items[i].name, NULL))
            return false;
    return true;
}
