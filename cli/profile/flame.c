#include "cli/profile/flame.h"

#include "base/cleanup.h"

#include <string.h>

struct branch {
    uint32_t node;
    uint32_t parent;
    const char *name;
};

/* What is known of a node of the merged tree. */
struct extent {
    uint64_t total;
    uint64_t start;
    uint64_t next_start; /* of its next callee */
    uint32_t depth;
};

/* The same calls as a tree of function names, with inlined calls as nodes. */
static bool merge_by_name(const struct tally *tally, struct call_tree *named)
{
    AUTO_FREE uint32_t *merged = calloc(tally->tree.nodes.count + 1, sizeof *merged);
    for (size_t i = 1; merged && i < tally->tree.nodes.count; i++) {
        const struct call_node *node = &tally->tree.nodes.items[i];
        const struct profile_site *site = tally_site(tally, node->label);
        merged[i] = merged[node->parent];
        for (uint32_t level = site->level_count; level-- > 0;)
            if (!(merged[i] =
                      call_tree_child(named, merged[i], tally->levels.items[site->first_level + level].function)))
                return false;
        named->nodes.items[merged[i]].samples += node->samples;
    }
    return merged;
}

static int compare_branches(const void *a, const void *b)
{
    const struct branch *first = a, *second = b;
    return first->parent != second->parent ? (first->parent > second->parent) - (first->parent < second->parent)
                                           : strcmp(first->name, second->name);
}

static int compare_flames(const void *a, const void *b)
{
    const struct flame *first = a, *second = b;
    return first->start != second->start ? (first->start > second->start) - (first->start < second->start)
                                         : (first->depth > second->depth) - (first->depth < second->depth);
}

/* A parent's number is lower than its children's, so sorting by parent places each node after its own. */
static bool place(const struct tally *tally, const struct call_tree *named, flame_list *flames)
{
    size_t count = named->nodes.count;
    const struct call_node *nodes = named->nodes.items;
    AUTO_FREE struct extent *extents = calloc(count, sizeof *extents);
    AUTO_FREE struct branch *branches = calloc(count, sizeof *branches);
    if (!extents || !branches)
        return false;
    for (uint32_t i = (uint32_t)count - 1; i > 0; i--) {
        extents[i].total += nodes[i].samples;
        extents[nodes[i].parent].total += extents[i].total;
        branches[i - 1] = (struct branch){i, nodes[i].parent, string_set_get(&tally->strings, nodes[i].label)};
    }
    qsort(branches, count - 1, sizeof *branches, compare_branches);
    for (const struct branch *branch = branches; branch < branches + count - 1; branch++) {
        struct extent *own = &extents[branch->node], *parent = &extents[branch->parent];
        own->start = own->next_start = parent->next_start;
        own->depth = parent->depth + 1;
        parent->next_start += own->total;
        if (own->total > 0 && !ARRAY_PUSH(flames))
            return false;
        if (own->total > 0)
            flames->items[flames->count - 1] =
                (struct flame){branch->name, parent->depth, own->start, own->total, nodes[branch->node].samples};
    }
    return true;
}

bool flame_lay_out(const struct tally *tally, flame_list *flames)
{
    struct call_tree named = {0};
    bool ok = merge_by_name(tally, &named) && (named.nodes.count == 0 || place(tally, &named, flames));
    call_tree_free(&named);
    if (flames->count > 0)
        qsort(flames->items, flames->count, sizeof *flames->items, compare_flames);
    return ok;
}
