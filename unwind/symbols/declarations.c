#include "unwind/symbols/declarations.h"

#ifdef HAVE_LIBDWARF
#include "base/cleanup.h"
#include "unwind/symbols/function_name.h"

#include <dwarf.h>
#include <string.h>

enum {
    NESTING_LIMIT = 64,
};

/* No entry says where a function ends, so a line belongs to the last one that begins by then. */
struct search {
    const char *path;
    uint64_t line;
    uint64_t best_line;
    struct buffer name;
    bool is_in_doubt;
    ARRAY(uint64_t) files; /* the numbers that the unit being read has for the path */
};

enum status unit_open_lines(struct die root, struct line_table *table)
{
    struct attribute offset = die_attribute(root, DW_AT_stmt_list);
    if (!offset.class)
        return STATUS_ABSENT;
    struct debug_info *file = root.unit->file;
    struct line_sections sections = {
        .table = debug_info_table(file, DEBUG_LINE, offset.number),
        .strings = debug_info_strings(file, DEBUG_STR),
        .line_strings = debug_info_strings(file, DEBUG_LINE_STR),
        .supplement_strings =
            file->supplement ? debug_info_strings(file->supplement, DEBUG_STR) : (struct file_copy){0},
        .big_endian = debug_info_is_big_endian(file),
    };
    return line_table_open(table, &sections);
}

static void list_files(struct search *search, struct die root)
{
    struct line_table table = {0};
    AUTO_BUFFER struct buffer path = {0};
    bool is_open = unit_open_lines(root, &table) == STATUS_OK;
    search->files.count = 0;
    for (uint64_t number = 0; is_open && number < table.files.count; number++) {
        buffer_truncate(&path, 0);
        line_table_path(&table, number, die_string(root, DW_AT_comp_dir), &path);
        if (strcmp(buffer_string(&path), search->path) == 0)
            search->is_in_doubt |= !ARRAY_ADD(&search->files, number);
    }
    line_table_free(&table);
}

static bool is_in_file(const struct search *search, struct die die)
{
    struct attribute file = die_inherited(die, DW_AT_decl_file);
    for (size_t i = 0; file.class && i < search->files.count; i++)
        if (search->files.items[i] == file.number)
            return true;
    return false;
}

/* Such as a lambda, whose lines lie among those of the function around it. */
static bool holds_function(struct die parent, unsigned depth)
{
    FOR_EACH_CHILD (child, parent) {
        bool is_prototype = die_number(child, DW_AT_declaration, 0) && die_number(child, DW_AT_external, 0);
        if ((die_tag(child) == DW_TAG_subprogram && !is_prototype) || depth == NESTING_LIMIT ||
            holds_function(child, depth + 1))
            return true;
    }
    return false;
}

static void consider(struct search *search, struct die function)
{
    uint64_t line = die_inherited(function, DW_AT_decl_line).number;
    if (die_number(function, DW_AT_declaration, 0) || !line || line > search->line || line < search->best_line ||
        !is_in_file(search, function))
        return;
    AUTO_BUFFER struct buffer name = {0};
    AUTO_DIE struct die declaration = die_origin(function);
    function_name_of(function, &name);
    if (line > search->best_line) {
        search->best_line = line;
        search->is_in_doubt = false;
        buffer_truncate(&search->name, 0);
        buffer_add_string(&search->name, buffer_string(&name));
    }
    /* The instances of a template share their lines. */
    search->is_in_doubt |= strcmp(buffer_string(&name), buffer_string(&search->name)) != 0 ||
                           holds_function(function, 0) || die_is_local(declaration);
}

static void search_scope(struct search *search, struct die scope, unsigned depth)
{
    FOR_EACH_CHILD (child, scope) {
        if (die_tag(child) == DW_TAG_subprogram)
            consider(search, child);
        else if (depth < NESTING_LIMIT)
            search_scope(search, child, depth + 1);
    }
}

void function_name_at_line(struct debug_info *file, const char *path, uint64_t line, struct buffer *out)
{
    struct search search = {.path = path, .line = line};
    FOR_EACH_UNIT (unit, file) {
        AUTO_DIE struct die root = unit_root(unit);
        list_files(&search, root);
        if (search.files.count)
            search_scope(&search, root, 0);
    }
    if (!search.is_in_doubt)
        buffer_add_string(out, buffer_string(&search.name));
    buffer_free(&search.name);
    free(search.files.items);
}
#endif
