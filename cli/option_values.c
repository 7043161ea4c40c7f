#include "cli/option_values.h"

#include "arch/arch.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "cli/diagnostic.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    RATE_LIMIT = 100000,
    SECONDS_LIMIT = 1000000,
};

/* A parser that fails has found a usage error, which this is not. */
static _Noreturn bool out_of_memory(void)
{
    complain("out of memory");
    exit(EXIT_UNREADABLE);
}

bool value_flag(const char *option, const char *text, void *member)
{
    (void)option;
    (void)text;
    return *(bool *)member = true;
}

bool value_string(const char *option, const char *text, void *member)
{
    (void)option;
    *(const char **)member = text;
    return true;
}

bool value_strings(const char *option, const char *text, void *member)
{
    (void)option;
    string_list *list = member;
    if (!ARRAY_ADD(list, text) || !ARRAY_PUSH(list))
        return out_of_memory();
    list->count--; /* the terminator */
    return true;
}

bool value_id(const char *option, const char *text, void *member)
{
    struct optional_number *number = member;
    number->is_given = text_parse_number(text, 10, &number->value);
    return number->is_given || complain("%s takes a number, not '%s'", option, text);
}

bool value_address(const char *option, const char *text, void *member)
{
    struct optional_number *number = member;
    number->is_given = text_parse_number(text, 16, &number->value);
    return number->is_given || complain("%s takes an address in hex, not '%s'", option, text);
}

bool value_count(const char *option, const char *text, void *member)
{
    struct optional_number count;
    if (!value_id(option, text, &count))
        return false;
    *(size_t *)member = (size_t)MIN(count.value, SIZE_MAX);
    return true;
}

static bool parse_positive(const char *text, unsigned limit, unsigned *value)
{
    uint64_t number;
    *value = text_parse_number(text, 10, &number) && number <= limit ? (unsigned)number : 0;
    return *value;
}

bool value_positive(const char *option, const char *text, void *member)
{
    return parse_positive(text, UINT_MAX, member) || complain("%s takes a number from 1 up, not '%s'", option, text);
}

bool value_pids(const char *option, const char *text, void *member)
{
    (void)option;
    unsigned pid;
    if (!parse_positive(text, INT_MAX, &pid))
        return complain("'%s' is not a process id", text);
    return ARRAY_ADD((pid_list *)member, (int)pid) || out_of_memory();
}

bool value_thread(const char *option, const char *text, void *member)
{
    (void)option;
    struct options *options = member;
    uint64_t tid;
    bool is_number = text_parse_number(text, 10, &tid);
    options->target.thread = (struct optional_number){is_number ? tid : 0, is_number};
    options->thread_name = is_number ? NULL : text;
    return true;
}

bool value_source_map(const char *option, const char *text, void *member)
{
    return strchr(text, '=') ? value_strings(option, text, member)
                             : complain("%s takes FROM=TO, not '%s'", option, text);
}

bool value_rate(const char *option, const char *text, void *member)
{
    return parse_positive(text, RATE_LIMIT, member) ||
           complain("%s takes 1 to %d samples a second, not '%s'", option, RATE_LIMIT, text);
}

bool value_baud(const char *option, const char *text, void *member)
{
    return parse_positive(text, UINT_MAX, member) ||
           complain("%s takes a speed such as 115200, not '%s'", option, text);
}

bool value_seconds(const char *option, const char *text, void *member)
{
    char *end;
    double seconds = *(double *)member = strtod(text, &end);
    return (!end[strspn(end, " \t")] && seconds > 0 && seconds <= SECONDS_LIMIT) ||
           complain("%s takes a positive number of seconds, up to %d, not '%s'", option, SECONDS_LIMIT, text);
}

struct choice {
    const char *name;
    unsigned value;
};

/* The choices end with a zeroed row, and so 0 is none of them. */
static unsigned choose(const struct choice *choice, const char *name)
{
    while (choice->name && strcasecmp(choice->name, name) != 0)
        choice++;
    return choice->value;
}

bool value_methods(const char *option, const char *text, void *member)
{
    static const struct choice methods[] = {{"cfi", UNSPOOL_RUNG_TABLES},
                                            {"emulation", UNSPOOL_RUNG_EMULATION},
                                            {"frame-pointer", UNSPOOL_RUNG_FRAME_POINTER},
                                            {0}};
    AUTO_FREE char *list = strdup(text);
    if (!list)
        return out_of_memory();
    unsigned rungs = 0;
    for (char *rest = list, *name; (name = strtok_r(rest, ", \t\r\n", &rest));) {
        if (!choose(methods, name))
            return complain("unknown method '%s'; the methods are cfi, emulation and frame-pointer", name);
        rungs |= choose(methods, name);
    }
    *(unsigned *)member = rungs;
    return rungs || complain("%s needs one or more of cfi, emulation and frame-pointer", option);
}

bool value_format(const char *option, const char *text, void *member)
{
    (void)option;
    static const struct choice formats[] = {
        {"folded", FORMAT_FOLDED}, {"svg", FORMAT_SVG}, {"pprof", FORMAT_PPROF}, {0}};
    return (*(enum profile_format *)member = choose(formats, text)) ||
           complain("unknown format '%s'; the formats are folded, svg and pprof", text);
}

bool value_table_format(const char *option, const char *text, void *member)
{
    (void)option;
    static const struct choice formats[] = {
        {"debug", TABLES_DEBUG}, {"elf", TABLES_ELF}, {"breakpad", TABLES_BREAKPAD}, {0}};
    return (*(enum table_format *)member = choose(formats, text)) ||
           complain("unknown format '%s'; the formats are debug, elf and breakpad", text);
}

bool value_starts(const char *option, const char *text, void *member)
{
    static const struct choice passes[] = {{"known", STARTS_KNOWN}, {"unknown", STARTS_UNKNOWN}, {0}};
    return (*(enum audit_starts *)member = choose(passes, text)) ||
           complain("%s takes known or unknown, not '%s'", option, text);
}

bool value_arch(const char *option, const char *text, void *member)
{
    if ((*(const struct unspool_arch **)member = arch_by_name(text)))
        return true;
    AUTO_BUFFER struct buffer names = {0};
    for (const struct unspool_arch *const *arch = arch_registry; *arch; arch++)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", (*arch)->name);
    return complain("%s: there is no CPU named '%s'; the CPUs are %s", option, text, buffer_string(&names));
}

/* Returns what follows the separator, or NULL. */
static const char *parse_address_before(const char *text, char separator, uint64_t *address)
{
    const char *end = strchr(text, separator);
    AUTO_FREE char *digits = end ? strndup(text, (size_t)(end - text)) : NULL;
    return digits && text_parse_number(digits, 16, address) ? end + 1 : NULL;
}

bool value_memory(const char *option, const char *text, void *member)
{
    struct memory_option memory = {0};
    memory.path = parse_address_before(text, '=', &memory.address);
    memory.has_address = memory.path;
    if (!memory.has_address && (!strchr(text, '=') || access(text, F_OK) == 0))
        memory.path = text;
    if (!memory.path || !*memory.path)
        return complain("%s takes FILE, or ADDRESS=FILE with the address in hex, not '%s'", option, text);
    return ARRAY_ADD((memory_list *)member, memory) || out_of_memory();
}

/* Crash logs put blanks around the sign, and gdb a dollar before the name. */
bool value_register(const char *option, const char *text, void *member)
{
    struct register_option given = {0};
    const char *name = text + strspn(text, " \t$");
    int length = 0;
    if (sscanf(name, "%31[^= \t] =%n", given.name, &length) != 1 || !length ||
        !text_parse_number(name + length, 16, &given.value))
        return complain("%s takes NAME=VALUE with the value in hex, not '%s'", option, text);
    return ARRAY_ADD((register_list *)member, given) || out_of_memory();
}

bool value_range(const char *option, const char *text, void *member)
{
    struct range range;
    const char *end = parse_address_before(text, '-', &range.start);
    if (!end || !text_parse_number(end, 16, &range.end) || range.end <= range.start)
        return complain("%s takes START-END in hex, not '%s'", option, text);
    return ARRAY_ADD((range_list *)member, range) || out_of_memory();
}

bool value_server_words(const char *option, const char *text, void *member)
{
    return value_strings(option, option, member) && (!text || value_strings(option, text, member));
}
