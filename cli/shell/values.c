#include "cli/shell/values.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/output/variables.h"
#include "cli/values.h"
#include "unwind/modules/files.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum {
    INDENT = 2,
};

static void show_level(struct shell *shell, const struct unspool_place *place, unsigned level)
{
    const char *function = level < place->level_count ? place->levels[level].function : NULL;
    struct buffer *out = &shell->printer.text;
    print_spaces(out, INDENT);
    print_styled(&shell->printer, out, STYLE_FUNCTION, function ? function : "??");
    buffer_add_string(out, level + 1 < place->level_count ? " (inlined):\n" : ":\n");
}

bool shell_run_info(struct shell *shell, char **arguments)
{
    size_t length = arguments[0] ? strlen(arguments[0]) : 0;
    bool wants_arguments = length && strncasecmp(arguments[0], "args", length) == 0;
    if (!wants_arguments && !(length && strncasecmp(arguments[0], "locals", length) == 0))
        return complain("usage: info args|locals");
    struct variables variables = {0};
    if (!frame_read_variables(&shell->trace, shell_stack(shell), shell->frame, &variables)) {
        variables_free(&variables);
        return false;
    }
    const struct unspool_place *place = trace_frames(&shell->trace, shell_stack(shell))[shell->frame].site->place;
    const struct variable *latest = NULL;
    for (size_t i = 0; i < variables.list.count; i++) {
        const struct variable *variable = &variables.list.items[i];
        if (variable->is_argument != wants_arguments)
            continue;
        if (place->level_count > 1 && (!latest || latest->level != variable->level))
            show_level(shell, place, variable->level);
        print_spaces(&shell->printer.text, place->level_count > 1 ? 2 * INDENT : INDENT);
        output_variable(&shell->printer, latest = variable);
    }
    if (!latest && place->levels->line)
        buffer_add_string(&shell->printer.text, wants_arguments ? "No arguments.\n" : "No locals.\n");
    variables_free(&variables);
    return latest || place->levels->line || complain("frame #%zu has no debug information", shell->frame);
}

bool shell_run_print(struct shell *shell, char **arguments)
{
    AUTO_BUFFER struct buffer expression = {0};
    for (; *arguments; arguments++)
        buffer_printf(&expression, "%s%s", expression.size ? " " : "", *arguments);
    if (expression.size == 0)
        return complain("usage: print EXPRESSION");
    struct evaluation evaluation = {0};
    bool ok = frame_evaluate(&shell->trace, shell_stack(shell), shell->frame, expression.data, &evaluation);
    if (ok) {
        print_spaces(&shell->printer.text, INDENT);
        output_variable(&shell->printer, &(struct variable){.name = expression.data, .value = evaluation.text.data});
    }
    buffer_free(&evaluation.text);
    return ok;
}

int shell_known_register(struct shell *shell, const struct unspool_registers *registers, const char *name)
{
    int number = unspool_register_number(unspool_space_arch(target_space(shell->target)), name + (name[0] == '$'));
    if (number < 0)
        complain("'%s' is not a register that unwinding recovers", name);
    else if (!registers_has(registers, (unsigned)number))
        complain("%s is not known in frame #%zu", name, shell->frame);
    return number >= 0 && registers_has(registers, (unsigned)number) ? number : -1;
}

static bool read_register(struct shell *shell, const char *name, uint64_t *value)
{
    const struct unspool_walker *walker = shell_walk_to_frame(shell);
    int number = walker ? shell_known_register(shell, unspool_walk_registers(walker), name) : -1;
    if (number >= 0)
        *value = unspool_walk_registers(walker)->value[number];
    return number >= 0;
}

/* The frame's own module goes first, for its static names. */
static bool find_symbol(struct shell *shell, const char *name, uint64_t *address)
{
    struct unspool_space *space = target_space(shell->target);
    const struct trace_frame *frames = trace_frames(&shell->trace, shell_stack(shell));
    struct unspool_module *module = frames ? space_module_at(space, frames[shell->frame].site->lookup_pc) : NULL;
    if (module && module_any_symbol_named(module, name, address))
        return true;
    for (size_t i = 0; (module = unspool_space_module(space, i)); i++)
        if (module_any_symbol_named(module, name, address))
            return true;
    return false;
}

static bool evaluate_address(struct shell *shell, const char *expression, uint64_t *address)
{
    struct evaluation evaluation = {0};
    bool ok = frame_evaluate(&shell->trace, shell_stack(shell), shell->frame, expression, &evaluation) &&
              (evaluation.has_address || complain("'%s' has no address here", expression));
    *address = evaluation.address;
    buffer_free(&evaluation.text);
    return ok;
}

/* A register's name wins over a number that is spelled the same, such as a0, and a number over a symbol. */
bool shell_parse_address(struct shell *shell, const char *word, uint64_t *address)
{
    const struct unspool_arch *arch = unspool_space_arch(target_space(shell->target));
    size_t length = strcspn(word, "+-");
    uint64_t offset = 0;
    if (word[length] && !text_parse_number(word + length + 1, 10, &offset))
        return evaluate_address(shell, word, address);
    AUTO_FREE char *base = strndup(word, length);
    if (!base)
        return complain("out of memory");
    if (base[0] == '$' || unspool_register_number(arch, base) >= 0) {
        if (!read_register(shell, base, address))
            return false;
    } else if (!text_parse_number(base, 16, address) && !find_symbol(shell, base, address)) {
        return isdigit((unsigned char)base[0]) ? complain("'%s' is not an address in hex", base)
                                               : evaluate_address(shell, word, address);
    }
    *address = arch_wrap(arch, word[length] == '-' ? *address - offset : *address + offset);
    return true;
}
