#include "unwind/self/unloading.h"

#include "base/map.h"

#include <dlfcn.h>
#include <string.h>

enum {
    FINGERPRINT_WORDS = 128,
    DEAD_END_PERIOD = 64,
};

uint64_t loaded_fingerprint(const struct unspool_space *space, uint64_t header_address)
{
    uint64_t words[FINGERPRINT_WORDS], hash = 0;
    if (!memory_read(space_memory(space), header_address, words, sizeof words))
        return 0;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        hash = (hash ^ hash >> 29 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}

/* Empty if no library is there, or the C library has no safe way to tell. */
static struct range library_around(uint64_t address)
{
#ifdef DLFO_STRUCT_HAS_EH_DBASE
    struct dl_find_object found;
    if (_dl_find_object((void *)(uintptr_t)address, &found) == 0)
        return (struct range){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end};
#endif
    (void)address;
    return (struct range){0};
}

static bool is_same_stranger(struct unloading_watch *watch, struct unspool_space *space, struct range library)
{
    struct stranger now = {library, loaded_fingerprint(space, library.start)};
    bool is_new_ground = watch->stranger_count < STRANGER_LIMIT;
    for (const struct stranger *known = watch->strangers; known < watch->strangers + watch->stranger_count; known++) {
        if (memcmp(known, &now, sizeof now) == 0)
            return true;
        is_new_ground &= known->range.end <= library.start || library.end <= known->range.start;
    }
    if (!is_new_ground) {
        watch->stranger_count = 0;
        space_forget_rows(space);
    }
    watch->strangers[watch->stranger_count++] = now;
    return is_new_ground;
}

static bool is_still_loaded(struct unspool_space *space, struct unspool_module *module)
{
    if (loaded_fingerprint(space, module->range.start) == module->fingerprint)
        return true;
    atomic_store(&module->is_gone, true);
    space_forget_rows(space);
    return false;
}

static bool check_address(struct unloading_watch *watch, struct unspool_space *space, uint64_t address,
                          struct range *checked)
{
    const struct mapping *mapping = space_mapping_at(space, address);
    struct unspool_module *module = mapping && !module_is_gone(mapping->module) ? mapping->module : NULL;
    if (!module) {
        struct range library = library_around(address);
        return !library.end || is_same_stranger(watch, space, *checked = library);
    }
    if (!module->fingerprint) {
        watch->permanent[1] = watch->permanent[0];
        watch->permanent[0] = module->range;
        return true;
    }
    *checked = module->range;
    return is_still_loaded(space, module);
}

/* Most stacks are runs of frames in the program and the C library, which cost one comparison each here. */
static bool are_permanent(const struct unloading_watch *watch, const uint64_t *pcs, size_t count)
{
    const struct range one = watch->permanent[0], other = watch->permanent[1];
    size_t i = 0;
    for (size_t before = SIZE_MAX; i != before;) {
        for (before = i; i < count && pcs[i] - one.start < one.end - one.start;)
            i++;
        while (i < count && pcs[i] - other.start < other.end - other.start)
            i++;
    }
    return i == count;
}

bool unloading_check(struct unloading_watch *watch, struct unspool_space *space, const uint64_t *pcs, size_t count,
                     struct range *checked)
{
    if (are_permanent(watch, pcs, count))
        return true;
    for (size_t i = 0; i < count; i++) {
        if (range_holds(watch->permanent[0], pcs[i]) || range_holds(watch->permanent[1], pcs[i]) ||
            range_holds(*checked, pcs[i]))
            continue;
        if (!check_address(watch, space, pcs[i], checked))
            return false;
    }
    return true;
}

bool unloading_check_dead_end(struct unloading_watch *watch, struct unspool_space *space, uint64_t last_pc)
{
    watch->dead_end_count = last_pc == watch->dead_end ? watch->dead_end_count + 1 : 0;
    watch->dead_end = last_pc;
    bool are_loaded = true;
    for (size_t i = 0; watch->dead_end_count % DEAD_END_PERIOD == 0 && i < space->listing.count; i++) {
        struct unspool_module *module = space->listing.items[i];
        are_loaded &= !module->fingerprint || module_is_gone(module) || is_still_loaded(space, module);
    }
    return are_loaded;
}
