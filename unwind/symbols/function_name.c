#include "unwind/symbols/unit.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"

#include <dwarf.h>
#include <unspool/names.h>

enum {
    REFERENCE_LIMIT = 16,
    NESTING_LIMIT = 64,
};

/* The child of `parent` that is, or holds, the entry at `offset`. */
static struct die child_towards(struct die parent, uint64_t offset)
{
    uint64_t last = 0;
    AUTO_DIE struct die child = die_first_child(parent);
    for (; child.handle && die_offset(child) <= offset; die_advance(&child))
        last = die_offset(child);
    return last ? debug_info_die_at(parent.file, last) : (struct die){0};
}

static void add_scope(struct die scope, struct buffer *out)
{
    unsigned tag = die_tag(scope);
    const char *name = die_string(scope, DW_AT_name);
    if (tag == DW_TAG_subprogram && !name) {
        function_name_of(scope, false, out);
        buffer_add_string(out, "::");
    } else if (name || tag != DW_TAG_lexical_block) {
        buffer_printf(out, "%s::", name ? name : tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}");
    }
}

/* An entry has no link to its parent, so the way to it is found from the root. */
static void add_scopes(struct die die, struct buffer *out)
{
    uint64_t offset = die_offset(die);
    AUTO_DIE struct die scope = die_unit_root(die);
    for (int depth = 0; scope.handle && depth < NESTING_LIMIT; depth++) {
        struct die inner = child_towards(scope, offset);
        die_release(&scope);
        scope = inner;
        if (!scope.handle || die_offset(scope) == offset)
            return;
        add_scope(scope, out);
    }
}

static bool add_linkage_name(struct die die, struct buffer *out)
{
    const char *name = die_string(die, DW_AT_linkage_name);
    if (!name)
        name = die_string(die, DW_AT_MIPS_linkage_name);
    AUTO_FREE char *readable = name ? unspool_demangle(name) : NULL;
    if (readable)
        buffer_add_string(out, readable);
    return readable;
}

/* A call refers to the function's abstract instance, and that to its declaration, which lies inside its scopes. */
void function_name_of(struct die die, bool has_scopes, struct buffer *out)
{
    AUTO_DIE struct die followed = {0};
    const char *name = NULL;
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        if (add_linkage_name(die, out))
            return;
        if (!name)
            name = die_string(die, DW_AT_name);
        struct die next = die_reference(die, DW_AT_abstract_origin);
        if (!next.handle)
            next = die_reference(die, DW_AT_specification);
        if (!next.handle)
            break;
        die_release(&followed);
        die = followed = next;
    }
    if (name && has_scopes)
        add_scopes(die, out);
    if (name)
        buffer_add_string(out, name);
}
#endif
