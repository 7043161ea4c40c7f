/* A unit that only uses a structure may leave it to another to say what it is. In C++ that is the rule for a class with
 * virtual methods. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

enum {
    NESTING_LIMIT = 16,
};

struct search {
    struct reading *reading;
    const char *name;
    const char *whole_name;
    bool is_unique; /* as in C++; in C, each unit may mean another thing by the name */
    struct type found;
    uint64_t size;
    bool is_over;
};

/* Only the scopes that the whole name has are entered. */
static void search_scope(struct search *search, struct die scope, unsigned depth)
{
    FOR_EACH_CHILD (child, scope) {
        unsigned tag = die_tag(child);
        if (tag != DW_TAG_namespace && !tag_is_structure(tag))
            continue;
        const char *name = die_inherited(child, DW_AT_name).string;
        uint64_t size = name && strcmp(name, search->name) == 0 ? die_number(child, DW_AT_byte_size, 0) : 0;
        struct type type = {.unit = child.unit, .offset = die_offset(child)};
        if (size && strcmp(type_name(search->reading, type, true), search->whole_name) == 0) {
            bool is_ambiguous = search->size && search->size != size;
            search->found = is_ambiguous ? (struct type){0} : search->size ? search->found : type;
            search->size = size;
            search->is_over = is_ambiguous || search->is_unique;
        } else if (name && depth < NESTING_LIMIT &&
                   memmem(search->whole_name, strlen(search->whole_name), name, strcspn(name, "<"))) {
            search_scope(search, child, depth + 1);
        }
        if (search->is_over)
            return;
    }
}

static void search_file(struct search *search, struct module_dwarf *dwarf, struct debug_info *file)
{
    FOR_EACH_UNIT (unit, file) {
        if (search->is_over)
            return;
        AUTO_DIE struct die root = unit_root(unit_body(dwarf, unit));
        search_scope(search, root, 0);
    }
}

struct type type_definition(const struct activation *activation, const struct type_facts *declared)
{
    struct reading *reading = activation->reading;
    struct module_dwarf *dwarf = activation->dwarf;
    if (!declared->name || !dwarf || reading->skips_definitions)
        return (struct type){0};
    struct search search = {reading, declared->name, type_name(reading, declared->type, true),
                            .is_unique = activation->unit && language_has_scopes(activation->unit)};
    uint64_t key = hash_bytes((uintptr_t)dwarf, search.whole_name, strlen(search.whole_name));
    struct type *kept = map_get(&reading->definitions, key);
    if (kept)
        return *kept;
    search_file(&search, dwarf, &dwarf->main_file);
    if (dwarf->supplement.image)
        search_file(&search, dwarf, &dwarf->supplement);
    if ((kept = malloc(sizeof *kept))) {
        *kept = search.found;
        if (!map_put(&reading->definitions, key, kept))
            free(kept);
    }
    return search.found;
}
#endif
