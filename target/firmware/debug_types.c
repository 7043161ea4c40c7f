#include "target/firmware/debug_types.h"

#include "base/map.h"
#include "base/sorted.h"
#include "unwind/elf/elf_bytes.h"
#include "unwind/symbols/attributes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool symbol_is_named(const char *symbol, const char *name)
{
    size_t length = strlen(name);
    return strncmp(symbol, name, length) == 0 && (symbol[length] == '\0' || symbol[length] == '.');
}

#ifdef HAVE_LIBDWARF
#include <dwarf.h>
#include <elf.h>

enum {
    DEPTH_LIMIT = 16,
    VISIT_LIMIT = 1 << 22,
    INSTANCE_LIMIT = 1 << 14,
};

struct named_entry {
    uint64_t name; /* its hash */
    uint64_t offset;
};

struct debug_types {
    struct debug_info file;
    enum status trouble;
    ARRAY(struct named_entry) types;
    ARRAY(struct named_entry) variables; /* each with its type's offset */
    size_t visits;
};

static uint64_t hash_name(const char *name, size_t length)
{
    return hash_bytes(0, name, length);
}

static bool has_attribute(struct die die, unsigned attribute)
{
    return die_attribute(die, attribute).class;
}

static uint64_t number_of(struct die die, unsigned attribute)
{
    return die_number(die, attribute, 0);
}

static struct die entry_at(struct debug_types *types, uint64_t offset)
{
    return unit_die_at(debug_info_unit_holding(&types->file, offset), offset);
}

/* The budget ends every loop over a file whose entries refer to each other in a circle. */
#define VISIT_CHILDREN(types, child, parent)                                                                   \
    for (AUTO_DIE struct die child = die_first_child(parent); child.handle && ++(types)->visits < VISIT_LIMIT; \
         die_advance(&child))

static void index_types(struct debug_types *types, struct die unit)
{
    VISIT_CHILDREN (types, die, unit) {
        unsigned tag = die_tag(die);
        const char *name = tag == DW_TAG_structure_type || tag == DW_TAG_typedef ? die_string(die, DW_AT_name) : NULL;
        if (name && (tag == DW_TAG_typedef || has_attribute(die, DW_AT_byte_size)))
            (void)ARRAY_ADD(&types->types, (struct named_entry){hash_name(name, strlen(name)), die_offset(die)});
    }
}

struct debug_types *debug_types_open(struct image *image)
{
    struct debug_types *types = image_section_named(image, ".debug_info") ? calloc(1, sizeof *types) : NULL;
    if (!types)
        return NULL;
    types->file = (struct debug_info){.image = image, .trouble = &types->trouble};
    debug_info_open(&types->file);
    FOR_EACH_UNIT (unit, &types->file) {
        AUTO_DIE struct die root = unit_root(unit);
        index_types(types, root);
    }
    if (!ARRAY_SORT(&types->types))
        types->types.count = 0;
    return types;
}

void debug_types_close(struct debug_types *types)
{
    if (!types)
        return;
    debug_info_close(&types->file);
    free(types->types.items);
    free(types->variables.items);
    free(types);
}

static void follow_type(struct die *die)
{
    struct die type = die_reference(*die, DW_AT_type);
    die_release(die);
    *die = type;
}

/* Takes over `type`, and gives it without typedefs and qualifiers. */
static struct die plain_type(struct die type)
{
    for (unsigned depth = 0, tag;
         type.handle && depth < DEPTH_LIMIT &&
         ((tag = die_tag(type)) == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type);
         depth++)
        follow_type(&type);
    return type;
}

static struct die type_of(struct die die)
{
    return plain_type(die_reference(die, DW_AT_type));
}

static uint64_t element_count(struct debug_types *types, struct die array)
{
    uint64_t count = 1;
    VISIT_CHILDREN (types, range, array)
        count *= number_of(range, DW_AT_count) + number_of(range, DW_AT_upper_bound) +
                 has_attribute(range, DW_AT_upper_bound);
    return count;
}

static uint64_t size_of(struct debug_types *types, struct die type, unsigned depth)
{
    if (!type.handle || depth == DEPTH_LIMIT)
        return 0;
    if (die_tag(type) == DW_TAG_pointer_type)
        return image_header(types->file.image)->address_size;
    if (die_tag(type) != DW_TAG_array_type)
        return number_of(type, DW_AT_byte_size);
    AUTO_DIE struct die element = type_of(type);
    return element_count(types, type) * size_of(types, element, depth + 1);
}

/* DWARF 2 gives a member's place as an expression. */
static uint64_t member_offset(struct die member)
{
    return number_of(member, DW_AT_data_member_location);
}

/* A member with no name lends its own members to its parent. */
static bool find_field(struct debug_types *types, struct die type, const char *path, uint64_t offset, unsigned depth,
                       struct field *field)
{
    if (!*path)
        *field = (struct field){(uint32_t)offset, (uint32_t)size_of(types, type, 0)};
    if (!*path || !type.handle || depth == DEPTH_LIMIT)
        return !*path;
    if (die_tag(type) == DW_TAG_array_type) {
        AUTO_DIE struct die element = type_of(type);
        return find_field(types, element, path, offset, depth + 1, field);
    }
    size_t length = strcspn(path, ".");
    VISIT_CHILDREN (types, member, type) {
        const char *name = die_string(member, DW_AT_name);
        if (die_tag(member) != DW_TAG_member || (name && (strlen(name) != length || strncmp(name, path, length) != 0)))
            continue;
        AUTO_DIE struct die inner = type_of(member);
        if (find_field(types, inner, name ? path + length + (path[length] == '.') : path,
                       offset + member_offset(member), depth + 1, field))
            return true;
    }
    return false;
}

bool debug_types_field(struct debug_types *types, const char *type, const char *path, struct field *field)
{
    uint64_t name = hash_name(type, strlen(type));
    for (size_t i = types ? ARRAY_COUNT_UP_TO(&types->types, name) : 0;
         i-- > 0 && types->types.items[i].name == name;) {
        AUTO_DIE struct die found = plain_type(entry_at(types, types->types.items[i].offset));
        if (!found.handle || !has_attribute(found, DW_AT_byte_size))
            continue;
        if (!find_field(types, found, path, 0, 0, field))
            *field = (struct field){0};
        return true;
    }
    return false;
}

/* Those of a function are searched too, for its static ones. */
static void index_variables(struct debug_types *types, struct die parent, unsigned depth)
{
    VISIT_CHILDREN (types, die, parent) {
        unsigned tag = die_tag(die);
        const char *name = tag == DW_TAG_variable ? die_string(die, DW_AT_name) : NULL;
        AUTO_DIE struct die type = name ? type_of(die) : (struct die){0};
        if (type.handle && (die_tag(type) == DW_TAG_structure_type || die_tag(type) == DW_TAG_array_type))
            (void)ARRAY_ADD(&types->variables, (struct named_entry){hash_name(name, strlen(name)), die_offset(type)});
        else if ((tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) && depth < DEPTH_LIMIT)
            index_variables(types, die, depth + 1);
    }
}

struct search {
    struct debug_types *types;
    const char *const *tags;
    instance_list *instances;
};

static void search_type(const struct search *search, struct die type, const struct instance *place, unsigned depth);

/* If the first element holds nothing, neither do the others. */
static void search_elements(const struct search *search, struct die array, const struct instance *place, unsigned depth)
{
    AUTO_DIE struct die element = type_of(array);
    uint64_t count = element_count(search->types, array), size = size_of(search->types, element, 0);
    size_t before = search->instances->count;
    for (unsigned i = 0; i < MIN(count, (uint64_t)INSTANCE_LIMIT) && (i == 0 || search->instances->count > before);
         i++) {
        struct instance inner = {.address = place->address + i * size};
        snprintf(inner.name, sizeof inner.name, "%.35s[%u]", place->name, i);
        search_type(search, element, &inner, depth + 1);
    }
}

static void search_type(const struct search *search, struct die type, const struct instance *place, unsigned depth)
{
    if (!type.handle || depth == DEPTH_LIMIT || search->instances->count == INSTANCE_LIMIT ||
        ++search->types->visits >= VISIT_LIMIT)
        return;
    if (die_tag(type) == DW_TAG_array_type)
        search_elements(search, type, place, depth);
    if (die_tag(type) != DW_TAG_structure_type)
        return;
    const char *tag = die_string(type, DW_AT_name);
    for (unsigned i = 0; tag && search->tags[i]; i++) {
        struct instance found = *place;
        found.type = i;
        if (strcmp(tag, search->tags[i]) == 0 && ARRAY_ADD(search->instances, found))
            return;
    }
    VISIT_CHILDREN (search->types, member, type) {
        const char *name = die_string(member, DW_AT_name);
        AUTO_DIE struct die inner_type = die_tag(member) == DW_TAG_member ? type_of(member) : (struct die){0};
        struct instance inner = {.address = place->address + member_offset(member)};
        snprintf(inner.name, sizeof inner.name, "%.26s%s%.20s", place->name, name ? "." : "", name ? name : "");
        search_type(search, inner_type, &inner, depth + 1);
    }
}

/* A variable is matched with its symbol by name and size. */
static void search_variable(const struct search *search, const struct image_symbol *symbol)
{
    struct debug_types *types = search->types;
    size_t length = strcspn(symbol->name, ".");
    uint64_t name = hash_name(symbol->name, length);
    struct instance place = {.address = symbol->value};
    snprintf(place.name, sizeof place.name, "%.*s", (int)MIN(length, sizeof place.name), symbol->name);
    for (size_t i = ARRAY_COUNT_UP_TO(&types->variables, name); i-- > 0 && types->variables.items[i].name == name;) {
        AUTO_DIE struct die type = entry_at(types, types->variables.items[i].offset);
        if (size_of(types, type, 0) == symbol->size) {
            search_type(search, type, &place, 0);
            return;
        }
    }
}

void debug_types_instances(struct debug_types *types, const char *const *tags, instance_list *instances)
{
    if (!types)
        return;
    types->variables.count = 0;
    FOR_EACH_UNIT (unit, &types->file) {
        AUTO_DIE struct die root = unit_root(unit);
        index_variables(types, root, 0);
    }
    if (!ARRAY_SORT(&types->variables))
        return;
    struct elf_symbols symbols = elf_symbols_of_image(types->file.image, SHT_SYMTAB);
    for (size_t i = 0; i < symbols.count; i++) {
        struct image_symbol symbol = elf_symbols_get(&symbols, i);
        if (symbol.type == STT_OBJECT && symbol.size > 0)
            search_variable(&(struct search){types, tags, instances}, &symbol);
    }
    if (!ARRAY_SORT(instances))
        instances->count = 0;
}
#else
struct debug_types *debug_types_open(struct image *image)
{
    (void)image;
    return NULL;
}

void debug_types_close(struct debug_types *types)
{
    (void)types;
}

bool debug_types_field(struct debug_types *types, const char *type, const char *path, struct field *field)
{
    (void)types, (void)type, (void)path, (void)field;
    return false;
}

void debug_types_instances(struct debug_types *types, const char *const *tags, instance_list *instances)
{
    (void)types, (void)tags, (void)instances;
}
#endif
