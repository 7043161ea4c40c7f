#include "unwind/symbols/function_name.h"

#include "base/cleanup.h"
#include "unwind/modules/files.h"

#include <ctype.h>
#include <string.h>
#include <unspool/names.h>

/* A template's symbol starts with its return type. */
bool symbol_names_function(const char *symbol, const char *function)
{
    size_t length = strlen(function);
    for (const char *at = symbol; length && (at = strstr(at, function)); at++)
        if ((at == symbol || at[-1] == ' ') && strchr(".(@ ", at[length]))
            return true;
    return false;
}

bool module_has_symbol_for(struct unspool_module *module, uint64_t address, const char *function)
{
    const char *names[SYMBOL_ALIAS_LIMIT];
    for (size_t count = module_symbol_names_at(module, address, names); count-- > 0;) {
        size_t length = strcspn(names[count], "@");
        AUTO_FREE char *readable = unspool_demangle(names[count]);
        if ((strncmp(names[count], function, length) == 0 && function[length] == '\0') ||
            symbol_names_function(readable ? readable : names[count], function))
            return true;
    }
    return false;
}

bool function_name_is_reserved(const char *name)
{
    return name[0] == '_' && (name[1] == '_' || isupper((unsigned char)name[1])) && !strpbrk(name, ":(");
}

#ifdef HAVE_LIBDWARF
#include <dwarf.h>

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
    return last ? unit_die_at(parent.unit, last) : (struct die){0};
}

static void add_name(struct die die, bool has_scopes, struct buffer *out);

static void add_scope(struct die scope, struct buffer *out)
{
    unsigned tag = die_tag(scope);
    const char *name = die_string(scope, DW_AT_name);
    if (tag == DW_TAG_subprogram && !name) {
        add_name(scope, false, out);
        buffer_add_string(out, "::");
    } else if (name || tag != DW_TAG_lexical_block) {
        buffer_printf(out, "%s::", name ? name : tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}");
    }
}

/* An entry has no link to its parent, so the way to it is found from the root. */
static void add_scopes(struct die die, bool with_functions, struct buffer *out)
{
    uint64_t offset = die_offset(die);
    size_t start = out->size;
    AUTO_DIE struct die scope = unit_root(die.unit);
    for (int depth = 0; scope.handle && depth < NESTING_LIMIT; depth++) {
        struct die inner = child_towards(scope, offset);
        die_release(&scope);
        scope = inner;
        if (!scope.handle || die_offset(scope) == offset)
            return;
        if (with_functions || die_tag(scope) != DW_TAG_subprogram)
            add_scope(scope, out);
        else
            buffer_truncate(out, start);
    }
}

bool die_is_local(struct die die)
{
    AUTO_DIE struct die scope = unit_root(die.unit);
    for (int depth = 0; die.handle && scope.handle && die_offset(scope) != die_offset(die); depth++) {
        if (die_tag(scope) == DW_TAG_subprogram || depth == NESTING_LIMIT)
            return true;
        struct die inner = child_towards(scope, die_offset(die));
        die_release(&scope);
        scope = inner;
    }
    return false;
}

/* A unit that dwz has made of what others share names no language. In C, nothing there is nested. */
bool language_has_scopes(struct unit *unit)
{
    enum {
        LANGUAGE_CPP_17 = 0x2a,
        LANGUAGE_CPP_20 = 0x2b
    };
    AUTO_DIE struct die root = unit_root(unit);
    uint64_t language = die_number(root, DW_AT_language, 0);
    return !language || language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 || language == LANGUAGE_CPP_17 ||
           language == LANGUAGE_CPP_20 || language == DW_LANG_Rust;
}

const char *function_symbol_of(struct die die)
{
    static const uint16_t names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *name = NULL;
    for (size_t i = 0; !name && i < COUNT_OF(names); i++)
        name = die_inherited(die, names[i]).string;
    return name;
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
static void add_name(struct die die, bool has_scopes, struct buffer *out)
{
    AUTO_DIE struct die followed = {0};
    const char *name = NULL;
    for (int i = 0; i < REFERENCE_LIMIT; i++) {
        if (add_linkage_name(die, out))
            return;
        if (!name)
            name = die_string(die, DW_AT_name);
        struct die next = die_origin(die);
        if (!next.handle)
            break;
        die_release(&followed);
        die = followed = next;
    }
    if (name && has_scopes)
        add_scopes(die, true, out);
    if (name)
        buffer_add_string(out, name);
}

void scopes_of(struct die die, struct buffer *out)
{
    if (die.handle && language_has_scopes(die.unit))
        add_scopes(die, false, out);
}

void function_name_of(struct die die, struct buffer *out)
{
    if (die.handle)
        add_name(die, language_has_scopes(die.unit), out);
}
#endif
