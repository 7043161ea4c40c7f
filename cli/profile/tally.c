#include "cli/profile/tally.h"

#include "base/cleanup.h"
#include "unwind/elf/build_id.h"

#include <string.h>

static uint32_t number_in(const struct map *map, uint64_t key)
{
    return (uint32_t)(uintptr_t)map_get(map, key);
}

static uint32_t remember(struct map *map, uint64_t key, size_t number)
{
    return number <= INT32_MAX && map_put(map, key, (void *)number) ? (uint32_t)number : 0;
}

uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t label)
{
    uint64_t key = (uint64_t)parent << 32 | label;
    uint32_t found = number_in(&tree->children, key);
    if (found || (tree->nodes.count == 0 && !ARRAY_PUSH(&tree->nodes)))
        return found;
    struct call_node *node = ARRAY_PUSH(&tree->nodes);
    if (!node)
        return 0;
    *node = (struct call_node){parent, label, 0};
    return remember(&tree->children, key, tree->nodes.count - 1);
}

void call_tree_free(struct call_tree *tree)
{
    free(tree->nodes.items);
    map_free(&tree->children);
}

uint32_t string_set_add(struct string_set *set, const char *text)
{
    if (!text || !text[0])
        return 0;
    uint64_t key = hash_bytes(0, text, strlen(text));
    /* A collision takes the next key. */
    for (uint32_t found; (found = number_in(&set->numbers, key)); key++)
        if (strcmp(string_set_get(set, found), text) == 0)
            return found;
    AUTO_FREE char *copy = strdup(text);
    char **slot = copy ? ARRAY_PUSH(&set->strings) : NULL;
    if (!slot)
        return 0;
    *slot = TAKE(copy, NULL);
    return remember(&set->numbers, key, set->strings.count);
}

const char *string_set_get(const struct string_set *set, uint32_t number)
{
    return number ? set->strings.items[number - 1] : "";
}

static void string_set_free(struct string_set *set)
{
    for (size_t i = 0; i < set->strings.count; i++)
        free(set->strings.items[i]);
    free(set->strings.items);
    map_free(&set->numbers);
}

static uint32_t site_for(struct tally *tally, struct map *index, uint64_t key, struct profile_site site)
{
    uint32_t found = number_in(index, key);
    struct profile_site *slot = found ? NULL : ARRAY_PUSH(&tally->sites);
    if (!slot)
        return found;
    *slot = site;
    return remember(index, key, tally->sites.count);
}

uint32_t tally_named_site(struct tally *tally, const char *name)
{
    uint32_t string = string_set_add(&tally->strings, name);
    return string ? site_for(tally, &tally->named_sites, string, (struct profile_site){.name = string}) : 0;
}

uint32_t tally_module(struct tally *tally, const struct unspool_module_info *info, const struct unspool_arch *arch)
{
    AUTO_BUFFER struct buffer hex = {0};
    build_id_add_hex(&hex, (struct span){info->build_id, info->build_id_size});
    uint32_t path = string_set_add(&tally->strings, info->path), build_id = string_set_add(&tally->strings, hex.data);
    for (size_t i = 0; i < tally->modules.count; i++)
        if (tally->modules.items[i].path == path && tally->modules.items[i].build_id == build_id)
            return (uint32_t)i + 1;
    return path && ARRAY_ADD(&tally->modules, (struct profile_module){path, build_id, arch, -1, {0}})
               ? (uint32_t)tally->modules.count
               : 0;
}

uint32_t tally_module_site(struct tally *tally, uint32_t module, uint64_t offset)
{
    return site_for(tally, &tally->modules.items[module - 1].sites, offset,
                    (struct profile_site){.module = module, .offset = offset});
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->modules.count; i++) {
        cleanup_close(&tally->modules.items[i].fd);
        map_free(&tally->modules.items[i].sites);
    }
    call_tree_free(&tally->tree);
    string_set_free(&tally->strings);
    map_free(&tally->named_sites);
    free(tally->modules.items);
    free(tally->sites.items);
    free(tally->levels.items);
}
