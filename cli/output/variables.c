#include "cli/output/variables.h"

#include "base/text.h"
#include "cli/values.h"

void output_variable(struct printer *printer, const struct variable *variable)
{
    struct buffer *out = &printer->text;
    text_escape_terminal(out, variable->name);
    buffer_add_string(out, " = ");
    if (variable->value)
        text_escape_terminal(out, variable->value);
    else
        print_styled(printer, out, STYLE_QUIET, "<optimized out>");
    buffer_add_char(out, '\n');
}

void output_variables(struct printer *printer, const struct trace *trace, const struct trace_frame *frame, size_t level,
                      size_t indent)
{
    const struct variable *variables;
    for (size_t i = 0, count = trace_variables(trace, frame, level, &variables); i < count; i++) {
        print_spaces(&printer->text, indent);
        if (trace->has_arguments && trace->has_locals)
            print_styled(printer, &printer->text, STYLE_QUIET, variables[i].is_argument ? "arg   " : "local ");
        output_variable(printer, &variables[i]);
    }
}

static void put_list(struct buffer *out, const struct variable *variables, size_t count, bool of_arguments)
{
    const char *separator = "";
    buffer_add_string(out, of_arguments ? ", \"args\": [" : ", \"locals\": [");
    for (size_t i = 0; i < count; i++) {
        if (variables[i].is_argument != of_arguments)
            continue;
        buffer_printf(out, "%s{\"name\": \"", separator);
        text_escape_json(out, variables[i].name);
        buffer_add_string(out, variables[i].value ? "\", \"value\": \"" : "\", \"value\": null");
        text_escape_json(out, variables[i].value ? variables[i].value : "");
        buffer_add_string(out, variables[i].value ? "\"}" : "}");
        separator = ", ";
    }
    buffer_add_char(out, ']');
}

void output_variables_json(struct buffer *out, const struct trace *trace, const struct trace_frame *frame, size_t level)
{
    const struct variable *variables;
    size_t count = trace_variables(trace, frame, level, &variables);
    if (trace->has_arguments)
        put_list(out, variables, count, true);
    if (trace->has_locals)
        put_list(out, variables, count, false);
}
