/* Units are visited in order until each address has found its own. Only those that hold an address are entered. */
#include "unwind/symbols/source_lookup.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/modules/debug_files.h"
#include "unwind/symbols/line_table.h"
#include "unwind/symbols/package.h"
#include "unwind/symbols/unit.h"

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
};

struct query {
    bool is_answered;
    bool is_in_unit; /* the one being read */
    bool has_row;
    struct line_row row;
    const struct scope *scope; /* the innermost so far */
};

struct split_file {
    struct debug_info info;
    uint64_t id;
    struct die root;
};

struct lookup {
    const struct source_request *request;
    struct answers *answers;
    struct debug_info main_file;
    struct debug_info supplement;
    struct image *split_image; /* the latest, which is kept because a package serves many units */
    struct query *queries;
    size_t unanswered;
    range_array ranges;

    /* The unit being read. */
    struct unit unit;
    bool has_scopes;
    bool is_thorough; /* look inside types and functions that do not hold the address themselves */
    ARRAY(size_t) members;
    size_t without_function;
    ARRAY(struct scope *) scopes;
};

static void note(struct lookup *lookup, enum status status)
{
    if (lookup->main_file.status == STATUS_OK)
        lookup->main_file.status = status;
}

/* Calls `visit` for each query inside `lookup->ranges`. */
static void visit_ranges(struct lookup *lookup, void (*visit)(struct lookup *lookup, size_t index, void *context),
                         void *context)
{
    const struct source_request *request = lookup->request;
    for (size_t i = 0; i < lookup->ranges.count; i++) {
        struct range range = lookup->ranges.items[i];
        size_t index = addresses_lower_bound(request->addresses, request->count, range.start);
        for (; index < request->count && request->addresses[index] < range.end; index++)
            visit(lookup, index, context);
    }
}

static void join_unit(struct lookup *lookup, size_t index, void *context)
{
    (void)context;
    struct query *query = &lookup->queries[index];
    if (!query->is_answered && !query->is_in_unit)
        query->is_in_unit = ARRAY_ADD(&lookup->members, index);
}

/* The line table also speaks for a unit that does not say where its code is. */
static void take_row(void *context, size_t index, struct line_row row)
{
    struct lookup *lookup = context;
    struct query *query = &lookup->queries[index];
    join_unit(lookup, index, NULL);
    if (query->is_in_unit && !query->has_row) {
        query->row = row;
        query->has_row = true;
    }
}

static struct scope *add_scope(struct lookup *lookup, struct die die, const struct scope *caller)
{
    struct scope **slot = ARRAY_PUSH(&lookup->scopes);
    if (!slot || !(*slot = calloc(1, sizeof **slot))) {
        note(lookup, STATUS_NO_MEMORY);
        return NULL;
    }
    uint64_t file = UINT64_MAX, line = 0, column = 0;
    die_value(die, DW_AT_call_file, &file);
    die_value(die, DW_AT_call_line, &line);
    die_value(die, DW_AT_call_column, &column);
    **slot = (struct scope){.caller = caller, .call = {file, (uint32_t)line, (uint32_t)column}};
    function_name_of(die, lookup->has_scopes, &(*slot)->name);
    return *slot;
}

struct candidate {
    struct die die;
    const struct scope *caller;
    struct scope *scope; /* made for the first address that it holds */
};

static void enter_candidate(struct lookup *lookup, size_t index, void *context)
{
    struct candidate *candidate = context;
    struct query *query = &lookup->queries[index];
    if (!query->is_in_unit || query->scope != candidate->caller)
        return;
    if (!candidate->scope && !(candidate->scope = add_scope(lookup, candidate->die, candidate->caller)))
        return;
    lookup->without_function -= !query->scope;
    query->scope = candidate->scope;
}

/* The scope for a function or inlined call, or NULL if it holds none of the addresses. */
static const struct scope *match(struct lookup *lookup, struct die die, const struct scope *caller)
{
    struct candidate candidate = {die, caller, NULL};
    if (unit_code_ranges(&lookup->unit, die, &lookup->ranges))
        visit_ranges(lookup, enter_candidate, &candidate);
    return candidate.scope;
}

static bool may_hold_functions(unsigned tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type;
}

static void search_children(struct lookup *lookup, struct die parent, const struct scope *scope, unsigned depth)
{
    if (depth == SCOPE_DEPTH_LIMIT)
        return;
    AUTO_DIE struct die die = die_first_child(parent);
    for (; die.handle && (scope || lookup->without_function); die_advance(&die)) {
        unsigned tag = die_tag(die);
        const struct scope *inner = NULL;
        if (tag == DW_TAG_subprogram && !scope)
            inner = match(lookup, die, NULL);
        else if (tag == DW_TAG_inlined_subroutine && scope)
            inner = match(lookup, die, scope);

        bool is_transparent = tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block ||
                              tag == DW_TAG_namespace || tag == DW_TAG_module;
        if (inner)
            search_children(lookup, die, inner, depth + 1);
        else if (is_transparent || (lookup->is_thorough && !scope && may_hold_functions(tag)))
            search_children(lookup, die, scope, depth + 1);
    }
}

static bool language_has_scopes(struct die root)
{
    enum {
        LANGUAGE_CPP_17 = 0x2a,
        LANGUAGE_CPP_20 = 0x2b
    };
    uint64_t language = 0;
    die_value(root, DW_AT_language, &language);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 || language == LANGUAGE_CPP_17 ||
           language == LANGUAGE_CPP_20 || language == DW_LANG_Rust;
}

/* Lambdas and nested functions lie inside other entries, and are looked for only when an address is left over. */
static void search_unit(struct lookup *lookup, struct die root)
{
    lookup->has_scopes = language_has_scopes(root);
    lookup->without_function = lookup->members.count;
    for (int pass = 0; pass < 2 && lookup->without_function; pass++) {
        lookup->is_thorough = pass;
        search_children(lookup, root, NULL, 0);
    }
}

static bool open_split_unit(void *context, struct image *image)
{
    struct split_file *split = context;
    split->info = (struct debug_info){.image = image, .is_split = true};
    if ((!image_is_package(image) || package_select_unit(&split->info, split->id)) && debug_info_open(&split->info)) {
        struct unit_header header;
        while ((split->root = debug_info_next_unit(&split->info, &header)).handle) {
            die_value(split->root, DW_AT_GNU_dwo_id, &header.split_id);
            if (header.split_id == split->id)
                return true;
            die_release(&split->root);
        }
    }
    debug_info_close(&split->info);
    return false;
}

static void search_split_unit(struct lookup *lookup, struct die skeleton, const char *name)
{
    struct split_file split = {.id = lookup->unit.header.split_id};
    die_value(skeleton, DW_AT_GNU_dwo_id, &split.id);
    if (!lookup->split_image || !open_split_unit(&split, lookup->split_image)) {
        image_close(lookup->split_image);
        const char *directory = die_string(skeleton, DW_AT_comp_dir);
        lookup->split_image = debug_files_find_split(lookup->request->module, directory, name, open_split_unit, &split);
    }
    if (!lookup->split_image) {
        answers_add_number(lookup->answers, 1, ANSWER_MISSING_SPLIT);
        answers_add_string(lookup->answers, name);
        return;
    }
    lookup->unit = unit_describe_split(&lookup->unit, skeleton);
    search_unit(lookup, split.root);
    note(lookup, split.info.status);
    die_release(&split.root);
    debug_info_close(&split.info);
}

static void answer(struct lookup *lookup, size_t index, const struct line_table *table, const char *directory)
{
    struct answers *answers = lookup->answers;
    const struct query *query = &lookup->queries[index];
    size_t count = 1;
    for (const struct scope *scope = query->scope; scope && scope->caller; scope = scope->caller)
        count++;
    answers_add_number(answers, 1, ANSWER_PLACE);
    answers_add_number(answers, 4, index);
    answers_add_number(answers, 4, MIN(count, INLINE_DEPTH_LIMIT));

    /* Each level is at the place from which the one inside it was called. */
    struct line_row row = query->has_row ? query->row : (struct line_row){.file = UINT64_MAX};
    for (const struct scope *scope = query->scope; count; count--) {
        if (count <= INLINE_DEPTH_LIMIT) {
            answers_add_number(answers, 4, row.line);
            answers_add_number(answers, 4, row.column);
            answers_add_string(answers, scope ? scope->name.data : NULL);
            line_table_path(table, row.file, directory, &answers->bytes);
            answers_add_string(answers, NULL);
        }
        if (scope) {
            row = scope->call;
            scope = scope->caller;
        }
    }
}

static void finish_unit(struct lookup *lookup, const struct line_table *table, const char *directory)
{
    for (size_t i = 0; i < lookup->members.count; i++) {
        struct query *query = &lookup->queries[lookup->members.items[i]];
        bool is_answered = query->scope || query->has_row;
        if (is_answered)
            answer(lookup, lookup->members.items[i], table, directory);
        *query = (struct query){.is_answered = is_answered};
        lookup->unanswered -= is_answered;
    }
    for (size_t i = 0; i < lookup->scopes.count; i++) {
        if (lookup->scopes.items[i])
            buffer_free(&lookup->scopes.items[i]->name);
        free(lookup->scopes.items[i]);
    }
    lookup->members.count = 0;
    lookup->scopes.count = 0;
    if (!answers_flush(lookup->answers))
        note(lookup, STATUS_NO_MEMORY);
}

static enum status read_lines(struct lookup *lookup, struct die root, struct line_table *table)
{
    struct debug_info *file = &lookup->main_file;
    uint64_t offset;
    if (!die_value(root, DW_AT_stmt_list, &offset))
        return STATUS_OK;
    struct line_sections sections = {
        .lines = debug_info_section(file, DEBUG_LINE),
        .strings = debug_info_section(file, DEBUG_STR),
        .line_strings = debug_info_section(file, DEBUG_LINE_STR),
        .supplement_strings = file->supplement ? debug_info_section(file->supplement, DEBUG_STR) : (struct span){0},
        .big_endian = image_header(file->image)->big_endian,
    };
    TRY(line_table_open(table, &sections, offset));
    return line_table_run(table, lookup->request->addresses, lookup->request->count, take_row, lookup);
}

static void read_unit(struct lookup *lookup, struct die root, const struct unit_header *header)
{
    unsigned tag = die_tag(root);
    if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
        return;
    lookup->unit = unit_describe(root, header);
    if (unit_code_ranges(&lookup->unit, root, &lookup->ranges)) {
        visit_ranges(lookup, join_unit, NULL);
        if (!lookup->members.count)
            return;
    }
    struct line_table table = {0};
    note(lookup, read_lines(lookup, root, &table));
    if (lookup->members.count) {
        const char *split_name = die_string(root, header->version >= 5 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
        if (split_name)
            search_split_unit(lookup, root, split_name);
        else
            search_unit(lookup, root);
        finish_unit(lookup, &table, die_string(root, DW_AT_comp_dir));
    }
    line_table_free(&table);
}

static void read_units(struct lookup *lookup)
{
    if (lookup->supplement.image) {
        /* One that has only strings is of use although libdwarf refuses it. */
        bool is_open = debug_info_open(&lookup->supplement);
        lookup->supplement.status = is_open ? lookup->supplement.status : STATUS_OK;
        lookup->main_file.supplement = &lookup->supplement;
    }
    if (!debug_info_open(&lookup->main_file))
        return;
    while (lookup->unanswered) {
        struct unit_header header;
        AUTO_DIE struct die root = debug_info_next_unit(&lookup->main_file, &header);
        if (!root.handle)
            break;
        read_unit(lookup, root, &header);
    }
}

enum status source_lookup(const struct source_request *request, struct answers *answers)
{
    struct lookup lookup = {.request = request,
                            .answers = answers,
                            .main_file.image = request->image,
                            .supplement.image = request->supplement,
                            .queries = calloc(request->count, sizeof *lookup.queries),
                            .unanswered = request->count};
    if (answers->fd >= 0)
        debug_info_skip_bookkeeping();
    if (lookup.queries)
        read_units(&lookup);
    else
        note(&lookup, STATUS_NO_MEMORY);
    note(&lookup, lookup.supplement.status);
    if (answers->fd >= 0)
        return lookup.main_file.status; /* the process is about to exit */

    image_close(lookup.split_image);
    debug_info_close(&lookup.main_file);
    debug_info_close(&lookup.supplement);
    free(lookup.queries);
    free(lookup.ranges.items);
    free(lookup.members.items);
    free(lookup.scopes.items);
    return lookup.main_file.status;
}
#else
enum status source_lookup(const struct source_request *request, struct answers *answers)
{
    (void)request, (void)answers;
    return STATUS_UNSUPPORTED;
}
#endif
