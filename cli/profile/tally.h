/* The samples so far, as a tree of calls. It grows with distinct stacks, not with time or the count of processes. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#include <unspool/space.h>

/* A tree whose nodes are numbered from 0, the root, with each parent before its children. It starts zeroed. */
struct call_node {
    uint32_t parent;
    uint32_t label;   /* a site, or in a tree of names a string */
    uint64_t samples; /* that end here */
};

struct call_tree {
    ARRAY(struct call_node) nodes;
    struct map children;
};

/* Finds or adds a node. 0 when out of memory. */
uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t label);
void call_tree_free(struct call_tree *tree);

/* Distinct strings, numbered from 1. It starts zeroed. */
struct string_set {
    ARRAY(char *) strings;
    struct map numbers;
};

/* 0 when out of memory, and for NULL or an empty string. */
uint32_t string_set_add(struct string_set *set, const char *text);
const char *string_set_get(const struct string_set *set, uint32_t number);

/* One build of one file, whichever processes load it. */
struct profile_module {
    uint32_t path;     /* a string */
    uint32_t build_id; /* a string, in hex */
    const struct unspool_arch *arch;
    int fd; /* kept open for its names, which are looked up last; or -1 */
    struct map sites;
};

struct profile_level {
    uint32_t function; /* strings */
    uint32_t file;
    unsigned line;
};

/* An address in a module, or else just a name: a thread's, generated code's, or a mark such as "[cut]". */
struct profile_site {
    uint32_t module; /* from 1; 0 if none */
    uint32_t name;   /* a string, for want of anything better */
    uint64_t offset;
    uint32_t first_level; /* innermost first, after `tally_name_sites` */
    uint32_t level_count;
};

/* Starts zeroed. Sites are numbered from 1. */
struct tally {
    struct call_tree tree;
    struct string_set strings;
    ARRAY(struct profile_module) modules;
    ARRAY(struct profile_site) sites;
    ARRAY(struct profile_level) levels;
    struct map named_sites;

    uint64_t samples;
    uint64_t rooted;
    uint64_t cut;
    uint64_t lost;
    unsigned rate;
    bool is_wall;
    uint64_t duration_ns;
};

/* These give 0 when out of memory. */
uint32_t tally_named_site(struct tally *tally, const char *name);
uint32_t tally_module(struct tally *tally, const struct unspool_module_info *info,
                      const struct unspool_arch *arch); /* a new one has no `fd` */
uint32_t tally_module_site(struct tally *tally, uint32_t module, uint64_t offset);

static inline const struct profile_site *tally_site(const struct tally *tally, uint32_t number)
{
    return &tally->sites.items[number - 1];
}

void tally_free(struct tally *tally);
