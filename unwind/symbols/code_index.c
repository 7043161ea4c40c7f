/* Which units and functions of a module hold an address. Each index is built on first need. */
#include "unwind/symbols/module_dwarf.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

enum {
    NESTING_LIMIT = 512,
    SEARCHED_TOP = 1, /* values of a unit's `search_depth` */
    SEARCHED_THOROUGHLY,
};

static void require(struct module_dwarf *dwarf, bool had_memory)
{
    if (!had_memory)
        debug_info_note(&dwarf->main_file, STATUS_NO_MEMORY);
}

/* One unit's part of .debug_aranges. */
static void add_listed_ranges(struct module_dwarf *dwarf, struct cursor set)
{
    size_t offset_size = cursor_u32(&set) == UINT32_MAX ? 8 : 4;
    cursor_take(&set, offset_size == 8 ? 10 : 2); /* the rest of the length, and the version */
    uint64_t unit = cursor_unsigned(&set, offset_size);
    size_t word = cursor_u8(&set);
    if (cursor_u8(&set) != 0 || (word != 4 && word != 8))
        return;
    cursor_take(&set, -set.offset % (2 * word));
    size_t before = dwarf->units.ranges.count;
    while (cursor_left(&set) >= 2 * word) {
        uint64_t start = cursor_unsigned(&set, word), end = start + cursor_unsigned(&set, word);
        if (start < end && (start > 1 || dwarf->main_file.has_code_at_zero))
            require(dwarf, range_index_add(&dwarf->units, (struct range){start, end}, unit));
    }
    if (dwarf->units.ranges.count > before)
        require(dwarf, map_put(&dwarf->listed_units, unit, dwarf));
}

static void index_listed_units(struct module_dwarf *dwarf)
{
    struct debug_info *file = &dwarf->main_file;
    debug_info_bytes(file, DEBUG_ARANGES, 0, UINT64_MAX);
    struct span set;
    for (uint64_t offset = 0; (set = debug_info_table(file, DEBUG_ARANGES, offset)).size; offset += set.size)
        add_listed_ranges(dwarf, cursor_make(set, debug_info_is_big_endian(file)));
}

static void index_by_root(struct module_dwarf *dwarf, struct unit *unit, range_array *ranges)
{
    AUTO_DIE struct die root = unit_root(unit);
    if (die_tag(root) != DW_TAG_compile_unit && die_tag(root) != DW_TAG_skeleton_unit)
        return;
    if (!die_code_ranges(root, ranges))
        require(dwarf, ARRAY_ADD(&dwarf->unplaced_units, unit));
    for (size_t i = 0; i < ranges->count; i++)
        require(dwarf, range_index_add(&dwarf->units, ranges->items[i], unit->extent.start));
}

static void index_other_units(struct module_dwarf *dwarf)
{
    range_array ranges = {0};
    FOR_EACH_UNIT (unit, &dwarf->main_file) {
        if (unit->type_offset || unit->type == DW_UT_partial || map_get(&dwarf->listed_units, unit->extent.start))
            continue;
        bool was_open = unit->was_opened;
        index_by_root(dwarf, unit, &ranges);
        if (!was_open)
            unit_close(unit);
    }
    free(ranges.items);
}

void module_dwarf_units_at(struct module_dwarf *dwarf, enum unit_search search, uint64_t address, offset_array *units)
{
    while (dwarf->searches_begun <= MIN(search, UNITS_PLACED)) {
        (dwarf->searches_begun++ == UNITS_LISTED ? index_listed_units : index_other_units)(dwarf);
        require(dwarf, range_index_sort(&dwarf->units));
    }
    for (const struct indexed_range *range = NULL; (range = range_index_next(&dwarf->units, address, range));)
        require(dwarf, ARRAY_ADD(units, range->value));
    for (size_t i = 0; search == UNITS_POSSIBLE && i < dwarf->unplaced_units.count; i++)
        require(dwarf, ARRAY_ADD(units, dwarf->unplaced_units.items[i]->extent.start));
}

struct function_visit {
    bool is_thorough;
    bool (*visit)(void *context, struct die function);
    void *context;
};

static bool may_hold_functions(unsigned tag, bool is_thorough)
{
    if (tag == DW_TAG_namespace || tag == DW_TAG_module)
        return true;
    return is_thorough && (tag == DW_TAG_subprogram || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_lexical_block ||
                           tag == DW_TAG_try_block || tag == DW_TAG_catch_block);
}

static bool visit_children(const struct function_visit *visit, struct die parent, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        if (tag == DW_TAG_subprogram && !visit->visit(visit->context, child))
            return false;
        if (depth < NESTING_LIMIT && may_hold_functions(tag, visit->is_thorough) &&
            !visit_children(visit, child, depth + 1))
            return false;
    }
    return true;
}

void unit_visit_functions(struct module_dwarf *dwarf, struct unit *unit, bool is_thorough,
                          bool (*visit)(void *context, struct die function), void *context)
{
    AUTO_DIE struct die root = unit_root(unit_body(dwarf, unit));
    visit_children(&(struct function_visit){is_thorough, visit, context}, root, 0);
}

struct indexing {
    struct module_dwarf *dwarf;
    struct range_index *index;
    range_array ranges;
};

/* Every discarded function claims address 0 too. The real one has the size and the name of the symbol there. */
static bool is_function_at_zero(const struct module_dwarf *dwarf, struct die function, struct range range)
{
    const struct module_function *symbol = &dwarf->function_at_zero;
    if (symbol->size && symbol->size != range.end)
        return false;
    AUTO_BUFFER struct buffer name = {0};
    function_name_of(function, &name);
    return module_has_symbol_for(dwarf->module, module_dwarf_target_address(dwarf, 0), buffer_string(&name));
}

static bool index_function(void *context, struct die function)
{
    struct indexing *indexing = context;
    die_code_ranges(function, &indexing->ranges);
    for (size_t i = 0; i < indexing->ranges.count; i++) {
        struct range range = indexing->ranges.items[i];
        if (range.start > 1 || is_function_at_zero(indexing->dwarf, function, range))
            require(indexing->dwarf, range_index_add(indexing->index, range, die_offset(function)));
    }
    return true;
}

struct die unit_function_at(struct module_dwarf *dwarf, struct unit *unit, uint64_t address)
{
    const struct indexed_range *found;
    while (!(found = range_index_next(&unit->functions, address, NULL)) && unit->search_depth < SEARCHED_THOROUGHLY) {
        struct indexing indexing = {dwarf, &unit->functions, {0}};
        range_index_free(&unit->functions);
        unit_visit_functions(dwarf, unit, ++unit->search_depth != SEARCHED_TOP, index_function, &indexing);
        require(dwarf, range_index_sort(&unit->functions));
        free(indexing.ranges.items);
    }
    return found ? unit_die_at(unit->body, found->value) : (struct die){0};
}

struct die module_dwarf_function_at(struct module_dwarf *dwarf, uint64_t address)
{
    struct die function = {0};
    offset_array units = {0};
    for (enum unit_search search = 0; search <= UNITS_PLACED && units.count == 0; search++)
        module_dwarf_units_at(dwarf, search, address, &units);
    for (size_t i = 0; i < units.count && !function.handle; i++) {
        struct unit *unit = debug_info_unit_starting(&dwarf->main_file, units.items[i]);
        if (unit)
            function = unit_function_at(dwarf, unit, address);
    }
    free(units.items);
    return function;
}
#endif
