/* Each unit that holds any of the addresses is read once, for all of them. */
#include "unwind/symbols/source_lookup.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "base/sorted.h"
#include "unwind/symbols/declarations.h"
#include "unwind/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

enum {
    SCOPE_DEPTH_LIMIT = 2 * INLINE_DEPTH_LIMIT,
};

/* A function, or an inlined call, that holds at least one address. */
struct scope {
    const struct scope *caller; /* NULL for a function */
    struct buffer name;
    struct line_row call;
    uint64_t declared_line; /* of a function */
    bool has_lost_origin;
};

struct query {
    bool is_answered;
    bool is_in_unit; /* the one being read */
    bool has_row;
    struct line_row row;
    struct line_sequence sequence;
    const struct scope *function;
    const struct scope *scope; /* the innermost so far */
};

struct lookup {
    struct module_dwarf *dwarf;
    struct answers *answers;
    enum answer_kind kind;
    const uint64_t *addresses;
    size_t count;
    struct query *queries;
    range_array ranges;

    /* The unit being read. */
    bool owns_address_zero;
    ARRAY(size_t) members;
    ARRAY(struct scope *) scopes;
};

static void note(struct lookup *lookup, enum status status)
{
    debug_info_note(&lookup->dwarf->main_file, status);
}

/* Code that was folded has a sequence for each function, and a function's starts just after its declaration. */
static uint64_t unlikeliness(const struct query *query, struct line_sequence sequence)
{
    uint32_t distance = query->function ? sequence.first_line - (uint32_t)query->function->declared_line : 0;
    return (uint64_t)(sequence.start == 0) << 32 | distance;
}

static void take_row(void *context, size_t index, struct line_row row, struct line_sequence sequence)
{
    struct lookup *lookup = context;
    struct query *query = &lookup->queries[index];
    if (!query->is_in_unit || (sequence.start == 0 && !lookup->owns_address_zero) ||
        (query->has_row && unlikeliness(query, sequence) >= unlikeliness(query, query->sequence)))
        return;
    query->row = row;
    query->sequence = sequence;
    query->has_row = true;
}

static struct scope *add_scope(struct lookup *lookup, struct die die, const struct scope *caller)
{
    struct scope **slot = ARRAY_PUSH(&lookup->scopes);
    if (!slot || !(*slot = calloc(1, sizeof **slot))) {
        note(lookup, STATUS_NO_MEMORY);
        return NULL;
    }
    struct scope *scope = *slot;
    scope->caller = caller;
    if (caller)
        scope->call = (struct line_row){die_number(die, DW_AT_call_file, UINT64_MAX),
                                        (uint32_t)die_number(die, DW_AT_call_line, 0),
                                        (uint32_t)die_number(die, DW_AT_call_column, 0)};
    else
        scope->declared_line = die_inherited(die, DW_AT_decl_line).number;
    function_name_of(die, &scope->name);
    scope->has_lost_origin = caller && !scope->name.size && die.unit->file->skeleton;
    return scope;
}

/* Moves the addresses that a function or inlined call holds into a new scope. NULL if it holds none. */
static const struct scope *enter(struct lookup *lookup, struct die die, const struct scope *caller)
{
    const struct scope *scope = NULL;
    die_code_ranges(die, &lookup->ranges);
    for (size_t i = 0; i < lookup->ranges.count; i++) {
        const struct range *range = &lookup->ranges.items[i];
        size_t index = addresses_lower_bound(lookup->addresses, lookup->count, range->start);
        for (; index < lookup->count && lookup->addresses[index] < range->end; index++) {
            struct query *query = &lookup->queries[index];
            if (!query->is_in_unit || query->scope != caller || (!scope && !(scope = add_scope(lookup, die, caller))))
                continue;
            query->scope = scope;
            query->function = caller ? query->function : scope;
        }
    }
    return scope;
}

static bool is_block(unsigned tag)
{
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void find_inlined_calls(struct lookup *lookup, struct die parent, const struct scope *scope, unsigned depth)
{
    if (!scope || depth == SCOPE_DEPTH_LIMIT)
        return;
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        if (tag == DW_TAG_inlined_subroutine || is_block(tag))
            find_inlined_calls(lookup, child, is_block(tag) ? scope : enter(lookup, child, scope), depth + 1);
    }
}

static void answer_name(struct lookup *lookup, const struct scope *scope, const char *path, uint32_t line)
{
    AUTO_BUFFER struct buffer found = {0};
    if (scope && scope->has_lost_origin)
        function_name_at_line(&lookup->dwarf->main_file, path, line, &found);
    answers_add_string(lookup->answers, found.size ? found.data : scope ? scope->name.data : NULL);
}

static void answer(struct lookup *lookup, size_t index, const struct line_table *table, const char *directory)
{
    struct answers *answers = lookup->answers;
    const struct query *query = &lookup->queries[index];
    size_t count = 1;
    for (const struct scope *scope = query->scope; scope && scope->caller; scope = scope->caller)
        count++;
    answers_add_number(answers, 1, lookup->kind);
    answers_add_number(answers, 8, module_dwarf_target_address(lookup->dwarf, lookup->addresses[index]));
    answers_add_number(answers, 4, MIN(count, INLINE_DEPTH_LIMIT));

    /* Each level is at the place from which the one inside it was called. */
    struct line_row row = query->has_row ? query->row : (struct line_row){.file = UINT64_MAX};
    for (const struct scope *scope = query->scope; count; count--) {
        if (count <= INLINE_DEPTH_LIMIT) {
            answers_add_number(answers, 4, row.line);
            answers_add_number(answers, 4, row.column);
            AUTO_BUFFER struct buffer path = {0};
            line_table_path(table, row.file, directory, &path);
            answer_name(lookup, scope, buffer_string(&path), row.line);
            answers_add_string(answers, path.data);
        }
        if (scope) {
            row = scope->call;
            scope = scope->caller;
        }
    }
}

static enum status read_lines(struct lookup *lookup, struct die root, struct line_table *table)
{
    enum status status = unit_open_lines(root, table);
    if (status != STATUS_OK)
        return status == STATUS_ABSENT ? STATUS_OK : status;
    return line_table_run(table, lookup->addresses, lookup->count, take_row, lookup);
}

static void leave_unit(struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->members.count; i++) {
        struct query *query = &lookup->queries[lookup->members.items[i]];
        *query = (struct query){.is_answered = query->is_answered};
    }
    for (size_t i = 0; i < lookup->scopes.count; i++) {
        if (lookup->scopes.items[i])
            buffer_free(&lookup->scopes.items[i]->name);
        free(lookup->scopes.items[i]);
    }
    lookup->members.count = 0;
    lookup->scopes.count = 0;
}

static void answer_members(struct lookup *lookup, struct die root, bool wants_lines)
{
    struct line_table table = {0};
    if (wants_lines)
        note(lookup, read_lines(lookup, root, &table));
    for (size_t i = 0; i < lookup->members.count; i++) {
        struct query *query = &lookup->queries[lookup->members.items[i]];
        if ((query->is_answered = query->scope || query->has_row))
            answer(lookup, lookup->members.items[i], &table, die_string(root, DW_AT_comp_dir));
    }
    line_table_free(&table);
    leave_unit(lookup);
}

static void join_unit(struct lookup *lookup, size_t index)
{
    struct query *query = &lookup->queries[index];
    if (!query->is_answered && !query->is_in_unit && !(query->is_in_unit = ARRAY_ADD(&lookup->members, index)))
        note(lookup, STATUS_NO_MEMORY);
}

/* Assembly has no functions to prove it by, so it is believed only when no other unit has answered. */
static bool owns_address_zero(struct lookup *lookup, struct die root, enum unit_search search)
{
    if (!lookup->dwarf->main_file.has_code_at_zero)
        return false;
    AUTO_DIE struct die function = unit_function_at(lookup->dwarf, root.unit, 0);
    return function.handle ||
           (search == UNITS_POSSIBLE && die_number(root, DW_AT_language, 0) == DW_LANG_Mips_Assembler);
}

static void read_unit(struct lookup *lookup, struct unit *unit, enum unit_search search)
{
    answers_flush(lookup->answers);
    AUTO_DIE struct die root = unit_root(unit);
    for (size_t i = 0; root.handle && i < lookup->members.count; i++) {
        size_t index = lookup->members.items[i];
        if (lookup->queries[index].scope)
            continue;
        AUTO_DIE struct die function = unit_function_at(lookup->dwarf, unit, lookup->addresses[index]);
        find_inlined_calls(lookup, function, enter(lookup, function, NULL), 0);
    }
    lookup->owns_address_zero = root.handle && owns_address_zero(lookup, root, search);
    answer_members(lookup, root, true);
}

struct candidate {
    uint64_t order;
    uint64_t unit;
    size_t index;
};

/* The last unit goes first, because that tells how much of each section has to be decompressed. */
static void search_units(struct lookup *lookup, enum unit_search search)
{
    ARRAY(struct candidate) all = {0};
    offset_array units = {0};
    bool is_whole = true;
    for (size_t index = 0; index < lookup->count; index++) {
        if (lookup->queries[index].is_answered)
            continue;
        answers_flush(lookup->answers);
        module_dwarf_units_at(lookup->dwarf, search, lookup->addresses[index], &units);
        for (; units.count > 0; units.count--)
            is_whole &=
                ARRAY_ADD(&all, (struct candidate){~units.items[units.count - 1], units.items[units.count - 1], index});
    }
    note(lookup, is_whole && ARRAY_SORT(&all) ? STATUS_OK : STATUS_NO_MEMORY);
    for (size_t first = 0, end; first < all.count; first = end) {
        for (end = first; end < all.count && all.items[end].unit == all.items[first].unit; end++)
            join_unit(lookup, all.items[end].index);
        if (lookup->members.count)
            read_unit(lookup, debug_info_unit_starting(&lookup->dwarf->main_file, all.items[first].unit), search);
    }
    free(all.items);
    free(units.items);
}

static void lookup_end(struct lookup *lookup)
{
    struct buffer *missing = &lookup->dwarf->missing_files;
    for (size_t offset = 0; offset < missing->size; offset += strlen(missing->data + offset) + 1) {
        answers_add_number(lookup->answers, 1, ANSWER_MISSING_SPLIT);
        answers_add_string(lookup->answers, missing->data + offset);
    }
    buffer_free(missing);
    free(lookup->ranges.items);
    free(lookup->members.items);
    free(lookup->scopes.items);
}

void source_lookup(struct module_dwarf *dwarf, const uint64_t *addresses, size_t count, struct answers *answers)
{
    AUTO_FREE struct query *queries = calloc(count, sizeof *queries);
    struct lookup lookup = {dwarf, answers, ANSWER_PLACE, addresses, count, .queries = queries};
    note(&lookup, queries ? STATUS_OK : STATUS_NO_MEMORY);
    for (enum unit_search search = 0; queries && search < UNIT_SEARCH_COUNT; search++)
        search_units(&lookup, search);
    lookup_end(&lookup);
}

struct twin_search {
    const char *name;
    struct die found;
};

static bool consider_twin(void *context, struct die function)
{
    struct twin_search *search = context;
    AUTO_BUFFER struct buffer name = {0};
    if (die_coverage(function, 0) != COVERAGE_UNSTATED)
        function_name_of(function, &name);
    if (name.size && strcmp(name.data, search->name) == 0)
        search->found = die_copy(function);
    return !search->found.handle;
}

static bool has_inlined_calls(struct die parent, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        unsigned tag = die_tag(child);
        if (tag == DW_TAG_inlined_subroutine ||
            (is_block(tag) && depth < SCOPE_DEPTH_LIMIT && has_inlined_calls(child, depth + 1)))
            return true;
    }
    return false;
}

static bool has_line_for(struct lookup *lookup, struct die root)
{
    struct line_table table = {0};
    join_unit(lookup, 0);
    bool has_row = read_lines(lookup, root, &table) == STATUS_OK && lookup->queries->has_row;
    line_table_free(&table);
    leave_unit(lookup);
    return has_row;
}

/* lld points the lines of a function that it folds away at the one that it keeps, and its entries at nothing. Then a
 * line that may be from an inlined call is left out, since there is no telling which. */
static void read_twin(struct lookup *lookup, struct unit *unit, const char *name)
{
    AUTO_DIE struct die root = unit_root(unit);
    struct twin_search search = {.name = name};
    if (has_line_for(lookup, root))
        unit_visit_functions(lookup->dwarf, unit, true, consider_twin, &search);
    AUTO_DIE struct die twin = search.found;
    if (!twin.handle)
        return;
    join_unit(lookup, 0);
    const struct scope *scope = enter(lookup, twin, NULL);
    find_inlined_calls(lookup, twin, scope, 0);
    if (!scope)
        lookup->queries->function = lookup->queries->scope = add_scope(lookup, twin, NULL);
    answer_members(lookup, root, scope || !has_inlined_calls(twin, 0));
}

void source_lookup_twin(struct module_dwarf *dwarf, uint64_t address, const char *name, struct answers *answers)
{
    struct query query = {0};
    struct lookup lookup = {dwarf, answers, ANSWER_TWIN, &address, 1, .queries = &query};
    offset_array units = {0};
    module_dwarf_units_at(dwarf, UNITS_PLACED, address, &units);
    for (size_t i = 0; i < units.count && !query.is_answered; i++)
        read_twin(&lookup, debug_info_unit_starting(&dwarf->main_file, units.items[i]), name);
    free(units.items);
    FOR_EACH_UNIT (unit, &dwarf->main_file) {
        if (query.is_answered)
            break;
        bool was_open = unit->was_opened;
        read_twin(&lookup, unit, name);
        if (!was_open)
            unit_close(unit);
    }
    lookup_end(&lookup);
}
#endif
