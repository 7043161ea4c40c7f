/* Which variables a frame has. */
#include "unwind/values/value.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/source_lookup.h"

#include <dwarf.h>
#include <string.h>

enum {
    SCOPE_LIMIT = 2 * INLINE_DEPTH_LIMIT,
    VARIABLE_LIMIT = 4096, /* of one function */
    NESTING_LIMIT = 16,    /* of blocks with no code, and of namespaces */
};

/* A variable is known by its entry in the abstract instance, which every copy of it leads back to. */
struct listed {
    struct attribute identity;
    struct unit *unit;
    uint64_t offset;
};

struct visit {
    variable_visitor *visit;
    void *context;
    unsigned level;
    bool is_over;
    ARRAY(struct listed) listed; /* those of this level */
    size_t offered;
};

static bool is_block(unsigned tag)
{
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/* The offset of the scope in `parent` that holds `address`, or 0. */
static uint64_t inner_scope(struct die parent, uint64_t address, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        if (!is_block(tag) && tag != DW_TAG_inlined_subroutine)
            continue;
        enum coverage coverage = die_coverage(child, address);
        uint64_t found = coverage == COVERAGE_HERE ? die_offset(child) : 0;
        if (coverage != COVERAGE_HERE && is_block(tag) && depth < NESTING_LIMIT)
            found = inner_scope(child, address, depth + 1);
        if (found)
            return found;
    }
    return 0;
}

static struct attribute identity_of(struct die variable)
{
    struct attribute identity = {.number = die_offset(variable), .unit = variable.unit};
    struct attribute next = die_attribute(variable, DW_AT_abstract_origin);
    for (int i = 0; next.unit && i < NESTING_LIMIT; i++) {
        AUTO_DIE struct die origin = attribute_die(identity = next);
        next = die_attribute(origin, DW_AT_abstract_origin);
    }
    return identity;
}

static void list_variable(struct visit *visit, struct die variable)
{
    struct listed found = {identity_of(variable), variable.unit, die_offset(variable)};
    for (size_t i = 0; i < visit->listed.count; i++) {
        struct listed *listed = &visit->listed.items[i];
        if (listed->identity.unit == found.identity.unit && listed->identity.number == found.identity.number) {
            *listed = found;
            return;
        }
    }
    visit->is_over |= visit->listed.count == VARIABLE_LIMIT || !ARRAY_ADD(&visit->listed, found);
}

/* A block that has no code of its own is part of the scope around it, unless it is what is left of one that had. */
static void list_children(struct visit *visit, struct die scope, unsigned wanted, bool is_abstract, unsigned depth)
{
    FOR_EACH_CHILD (child, scope) {
        unsigned tag = die_tag(child);
        if (tag == wanted)
            list_variable(visit, child);
        else if (depth < NESTING_LIMIT &&
                 (tag == DW_TAG_GNU_formal_parameter_pack ||
                  (is_block(tag) && !is_abstract && die_coverage(child, 0) == COVERAGE_UNSTATED)))
            list_children(visit, child, wanted, is_abstract, depth + 1);
    }
}

/* The abstract instance has every variable, in the order of the source. A concrete one has those that are left. */
static void list_scope(struct visit *visit, struct die scope, unsigned wanted, unsigned depth)
{
    AUTO_DIE struct die abstract = die_reference(scope, DW_AT_abstract_origin);
    if (abstract.handle && depth < NESTING_LIMIT)
        list_scope(visit, abstract, wanted, depth + 1);
    list_children(visit, scope, wanted, depth > 0, 0);
}

static void visit_scope(struct visit *visit, struct die scope, unsigned wanted)
{
    list_scope(visit, scope, wanted, 0);
    for (; visit->offered < visit->listed.count && !visit->is_over; visit->offered++) {
        const struct listed *listed = &visit->listed.items[visit->offered];
        AUTO_DIE struct die variable = unit_die_at(listed->unit, listed->offset);
        if (!die_inherited(variable, DW_AT_declaration).number && die_inherited(variable, DW_AT_name).string)
            visit->is_over = !visit->visit(visit->context, variable, visit->level, wanted == DW_TAG_formal_parameter);
    }
}

void activation_visit_variables(const struct activation *activation, variable_visitor *visitor, void *context)
{
    if (!activation->unit)
        return;
    uint64_t scopes[SCOPE_LIMIT], address = module_dwarf_file_address(activation->dwarf, activation->address);
    size_t count = 0;
    for (uint64_t offset = activation->function; offset && count < SCOPE_LIMIT;) {
        AUTO_DIE struct die scope = unit_die_at(activation->unit, scopes[count++] = offset);
        offset = inner_scope(scope, address, 0);
    }
    struct visit visit = {.visit = visitor, .context = context};
    while (count > 0 && !visit.is_over) {
        AUTO_DIE struct die scope = unit_die_at(activation->unit, scopes[--count]);
        visit_scope(&visit, scope, DW_TAG_variable);
        if (is_block(die_tag(scope)))
            continue;
        visit_scope(&visit, scope, DW_TAG_formal_parameter);
        visit.level++;
        visit.listed.count = visit.offered = 0;
    }
    free(visit.listed.items);
}

struct search {
    const char *name;
    struct die found;
};

static bool take_if_named(void *context, struct die variable, unsigned level, bool is_argument)
{
    (void)level, (void)is_argument;
    struct search *search = context;
    if (strcmp(die_inherited(variable, DW_AT_name).string, search->name) == 0)
        search->found = die_copy(variable);
    return !search->found.handle;
}

/* A definition may stand outside the namespace of its declaration, so its symbol is compared too. */
static bool is_global_named(struct die variable, const char *wanted, const char *rest)
{
    const char *name = die_inherited(variable, DW_AT_name).string, *symbol;
    if (!name || !(die_attribute(variable, DW_AT_location).class || die_attribute(variable, DW_AT_const_value).class))
        return false;
    if (strcmp(name, rest) == 0)
        return true;
    symbol = strchr(wanted, ':') ? die_inherited(variable, DW_AT_linkage_name).string : NULL;
    AUTO_FREE char *readable = symbol ? unspool_demangle(symbol) : NULL;
    return readable && strcmp(readable, wanted) == 0;
}

static struct die global_in(struct die scope, const char *wanted, const char *rest, unsigned depth)
{
    FOR_EACH_CHILD (child, scope) {
        unsigned tag = die_tag(child);
        if (tag == DW_TAG_variable && is_global_named(child, wanted, rest))
            return TAKE(child, (struct die){0});
        if (tag != DW_TAG_namespace || depth == NESTING_LIMIT)
            continue;
        const char *name = die_string(child, DW_AT_name);
        size_t length = name ? strlen(name) : 0;
        bool is_given = length && strncmp(rest, name, length) == 0 && strncmp(rest + length, "::", 2) == 0;
        struct die found = global_in(child, wanted, is_given ? rest + length + 2 : rest, depth + 1);
        if (found.handle)
            return found;
    }
    return (struct die){0};
}

static struct die global_in_unit(struct unit *unit, const char *name)
{
    AUTO_DIE struct die root = unit_root(unit);
    return global_in(root, name, name, 0);
}

static struct die global_in_module(struct module_dwarf *dwarf, const char *name)
{
    struct die found = {0};
    FOR_EACH_UNIT (unit, &dwarf->main_file) {
        bool was_open = unit->was_opened;
        if ((found = global_in_unit(unit_body(dwarf, unit), name)).handle)
            break;
        if (!was_open)
            unit_close(unit);
    }
    return found;
}

struct die variable_named(const struct activation *activation, const char *name, struct activation *owner)
{
    struct search search = {.name = name};
    *owner = *activation;
    activation_visit_variables(activation, take_if_named, &search);
    if (!search.found.handle)
        search.found = global_in_unit(activation->unit, name);
    if (!search.found.handle && activation->dwarf)
        search.found = global_in_module(activation->dwarf, name);
    const struct dwarf_set *set = activation->reading->set;
    for (size_t i = 0; i < set->modules.count && !search.found.handle; i++) {
        *owner = (struct activation){activation->reading, activation->frame, .dwarf = set->modules.items[i]};
        if (owner->dwarf != activation->dwarf)
            search.found = global_in_module(owner->dwarf, name);
    }
    return search.found;
}
#endif
