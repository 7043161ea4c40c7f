/* Files that several modules have in common. The first to open one stands in a pool for as long as it lives. */
#include "unwind/modules/internal.h"

#include "base/map.h"
#include "unwind/elf/build_id.h"

#include <string.h>

void space_share_files(struct unspool_space *space, struct map *pool)
{
    space->access->pool = pool;
}

static uint64_t key_of(const struct unspool_module *module)
{
    return hash_bytes(hash_bytes(0, module->build_id, module->build_id_size), module->path, strlen(module->path));
}

struct unspool_module *module_twin(struct unspool_module *module)
{
    struct map *pool = module->access->pool;
    if (!pool || module->origin != HEADERS_FROM_MEMORY || module->build_id_size == 0)
        return NULL;
    struct unspool_module *twin = map_get(pool, key_of(module));
    if (!twin && module->image && map_put(pool, key_of(module), module))
        module->is_pooled = true;
    bool is_same = twin && twin != module && strcmp(twin->path, module->path) == 0 &&
                   build_ids_are_equal((struct span){twin->build_id, twin->build_id_size},
                                       (struct span){module->build_id, module->build_id_size});
    return is_same ? twin : NULL;
}

void module_leave_pool(struct unspool_module *module)
{
    if (!module->is_pooled)
        return;
    map_remove(module->access->pool, key_of(module));
    if (module->access->pool->count == 0)
        map_free(module->access->pool);
}
