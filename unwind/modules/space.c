/* A space's lifetime, and what it knows of an address. */
#include "unwind/modules/bridges.h"
#include "unwind/modules/internal.h"

#include "base/cleanup.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>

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
static struct unspool_space *create(struct space_access *access)
{
    struct unspool_space *space = access ? calloc(1, sizeof *space) : NULL;
    if (space)
        *space = (struct unspool_space){.access = access, .version = 1, .generation = first_generation(space)};
    else
        access_release(access);
    return space;
}

enum unspool_status unspool_space_create(const struct unspool_arch *arch, const struct unspool_accessors *accessors,
                                         const struct unspool_space_options *options, struct unspool_space **space)
{
    *space = NULL;
    if (!arch)
        return UNSPOOL_UNSUPPORTED;
    *space = create(access_create(arch, accessors, options));
    return *space ? UNSPOOL_OK : UNSPOOL_NO_MEMORY;
}

enum status space_create_sibling(const struct unspool_space *original, struct unspool_space **sibling)
{
    original->access->references++;
    *sibling = create(original->access);
    return *sibling ? STATUS_OK : STATUS_NO_MEMORY;
}

void unspool_space_destroy(struct unspool_space *space)
{
    if (!space)
        return;
    generated_free(space->generated);
    mappings_free(space);
    free(space->listing.items);
    free(space->perf_map_path);
    access_release(space->access);
    free(space);
}

const struct unspool_arch *unspool_space_arch(const struct unspool_space *space)
{
    return space->access->arch;
}

const struct unspool_memory *space_memory(const struct unspool_space *space)
{
    return &space->access->accessors.memory;
}

void space_use_bridges(struct unspool_space *space, const struct bridges *bridges)
{
    space->bridges = bridges;
}

const struct bridges *space_bridges(const struct unspool_space *space)
{
    return space->bridges;
}

unsigned space_flags(const struct unspool_space *space)
{
    return space->access->options.flags;
}

uint64_t space_generation(const struct unspool_space *space)
{
    return space->generation + ((uint64_t)atomic_load_explicit(&space->upsets, memory_order_acquire) << 32);
}

void space_forget_rows(struct unspool_space *space)
{
    atomic_fetch_add(&space->upsets, 1);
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

static struct mapping *present_mapping_at(const struct unspool_space *space, uint64_t address)
{
    struct mapping *mapping = space_mapping_at(space, address);
    return mapping && !module_is_gone(mapping->module) ? mapping : NULL;
}

static struct unspool_module *file_module_at(struct unspool_space *space, uint64_t address)
{
    struct mapping *mapping = present_mapping_at(space, address);
    return mapping ? mapping_module(space, mapping) : NULL;
}

struct unspool_module *space_known_module_at(const struct unspool_space *space, uint64_t address)
{
    const struct mapping *mapping = present_mapping_at(space, address);
    return mapping ? mapping->module : NULL;
}

/* Whether generated code can be there. A JIT may keep its code in a file that is not ELF, or in a module's own data. */
static bool may_be_generated(struct unspool_space *space, const struct unspool_module *module, uint64_t address)
{
    if (module && module->origin != HEADERS_NONE && module_is_code(module, address))
        return false;
    const struct mapping *mapping = present_mapping_at(space, address);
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
    struct mapping *line = present_mapping_at(space, address);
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
