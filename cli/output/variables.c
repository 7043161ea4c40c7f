#include "cli/output/variables.h"

#include "base/text.h"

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
