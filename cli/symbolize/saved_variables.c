#include "cli/symbolize/saved_variables.h"

#include <stdlib.h>

static bool keep(struct variables *variables, char *text)
{
    if (!text || ARRAY_ADD(&variables->text, text))
        return true;
    free(text);
    return false;
}

void saved_variable_read(struct json_reader *reader, struct trace *trace, size_t level, bool is_argument)
{
    struct item {
        char *name, *value;
    } item = {0};
    static const struct json_member members[] = {
        {"name", json_read_string, offsetof(struct item, name), false},
        {"value", json_read_string, offsetof(struct item, value), false},
        {0},
    };
    json_read_object(reader, members, &item);
    *(is_argument ? &trace->has_arguments : &trace->has_locals) = true;
    struct variable variable = {trace->frames.count, (unsigned)level, is_argument, item.name, item.value};
    bool has_name = keep(&trace->variables, item.name), has_value = keep(&trace->variables, item.value);
    if (!item.name)
        json_fail(reader, "a variable has no name");
    else if (!has_name || !has_value || !ARRAY_ADD(&trace->variables.list, variable))
        json_fail(reader, json_no_memory);
}
