#include "cli/options.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "cli/diagnostic.h"

#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum {
    DEFAULT_MAX_FRAMES = 1000000,
    RATE_LIMIT = 100000,
    SECONDS_LIMIT = 1000000,
    STACKS = COMMAND_BT | COMMAND_SHELL,
    WALKING = STACKS | COMMAND_PROFILE,
    PRINTING = STACKS | COMMAND_SYMBOLIZE,
    EVERY = WALKING | COMMAND_SYMBOLIZE,
};

static bool set_target(struct options *options, enum target_kind target)
{
    if (options->target != TARGET_NONE)
        return complain("give only one target: a PID, --core, --remote, --memory or -- PROGRAM");
    options->target = target;
    return true;
}

static bool take_core(struct options *options, const char *value)
{
    options->core = value;
    return set_target(options, TARGET_CORE);
}

static bool take_remote(struct options *options, const char *value)
{
    options->remote = value;
    return set_target(options, TARGET_REMOTE);
}

/* Returns what follows the separator, or NULL. */
static const char *parse_address_before(const char *text, char separator, uint64_t *address)
{
    const char *end = strchr(text, separator);
    AUTO_FREE char *digits = end ? strndup(text, (size_t)(end - text)) : NULL;
    return digits && text_parse_number(digits, 16, address) ? end + 1 : NULL;
}

static bool take_memory(struct options *options, const char *value)
{
    struct memory_option parsed;
    parsed.path = parse_address_before(value, '=', &parsed.address);
    if (!parsed.path || !*parsed.path)
        return complain("--memory takes ADDRESS=FILE with the address in hex, not '%s'", value);
    struct memory_option *slot = ARRAY_PUSH(&options->memory);
    if (!slot)
        return complain("out of memory");
    *slot = parsed;
    return options->target == TARGET_DUMP || set_target(options, TARGET_DUMP);
}

static bool take_register(struct options *options, const char *value)
{
    struct register_option parsed = {0};
    size_t length = strcspn(value, "=");
    if (length == 0 || length >= sizeof parsed.name || !value[length] ||
        !text_parse_number(value + length + 1, 16, &parsed.value))
        return complain("--set-register takes NAME=VALUE with the value in hex, not '%s'", value);
    memcpy(parsed.name, value, length);
    struct register_option *slot = ARRAY_PUSH(&options->registers);
    if (!slot)
        return complain("out of memory");
    *slot = parsed;
    return true;
}

static bool take_load_address(struct options *options, const char *value)
{
    options->has_load_address = true;
    return text_parse_number(value, 16, &options->load_address) ||
           complain("--load-address takes an address in hex, not '%s'", value);
}

static bool take_debug_dir(struct options *options, const char *value)
{
    for (int i = 0; i < 2; i++)
        if (!ARRAY_PUSH(&options->debug_dirs))
            return complain("out of memory");
    options->debug_dirs.count--; /* the terminator */
    options->debug_dirs.items[options->debug_dirs.count - 1] = value;
    return true;
}

static unsigned rung_named(const char *name)
{
    static const struct {
        const char *name;
        unsigned rung;
    } rungs[] = {{"cfi", UNSPOOL_RUNG_TABLES},
                 {"emulation", UNSPOOL_RUNG_EMULATION},
                 {"frame-pointer", UNSPOOL_RUNG_FRAME_POINTER}};
    for (size_t i = 0; i < COUNT_OF(rungs); i++)
        if (strcasecmp(name, rungs[i].name) == 0)
            return rungs[i].rung;
    return 0;
}

static bool take_methods(struct options *options, const char *value)
{
    AUTO_FREE char *list = strdup(value);
    if (!list)
        return complain("out of memory");
    options->walk.rungs = 0;
    for (char *rest = list, *name; (name = strtok_r(rest, ", \r\n", &rest));) {
        if (!rung_named(name))
            return complain("unknown method '%s'; the methods are cfi, emulation and frame-pointer", name);
        options->walk.rungs |= rung_named(name);
    }
    return options->walk.rungs || complain("--methods needs one or more of cfi, emulation and frame-pointer");
}

static bool take_max_frames(struct options *options, const char *value)
{
    uint64_t count;
    if (!text_parse_number(value, 10, &count))
        return complain("--max-frames takes a number, not '%s'", value);
    options->walk.max_frames = (size_t)MIN(count, SIZE_MAX);
    return true;
}

static bool take_thread(struct options *options, const char *value)
{
    options->has_thread = true;
    return text_parse_number(value, 10, &options->thread) || complain("--thread takes a thread id, not '%s'", value);
}

static bool take_rate(struct options *options, const char *value)
{
    uint64_t rate;
    if (!text_parse_number(value, 10, &rate) || rate == 0 || rate > RATE_LIMIT)
        return complain("--rate takes 1 to %d samples a second, not '%s'", RATE_LIMIT, value);
    options->rate = (unsigned)rate;
    return true;
}

static bool parse_seconds(const char *option, const char *value, double *seconds)
{
    char *end;
    *seconds = strtod(value, &end);
    return (!end[strspn(end, " \r\n")] && *seconds > 0 && *seconds <= SECONDS_LIMIT) ||
           complain("%s takes a positive number of seconds, up to %d, not '%s'", option, SECONDS_LIMIT, value);
}

static bool take_duration(struct options *options, const char *value)
{
    return parse_seconds("--duration", value, &options->duration);
}

static bool take_timeout(struct options *options, const char *value)
{
    return parse_seconds("--timeout", value, &options->timeout);
}

static bool take_baud(struct options *options, const char *value)
{
    uint64_t baud;
    if (!text_parse_number(value, 10, &baud) || baud == 0 || baud > UINT_MAX)
        return complain("--baud takes a speed such as 115200, not '%s'", value);
    options->baud = (unsigned)baud;
    return true;
}

static bool take_monitor(struct options *options, const char *value)
{
    const char **slot = ARRAY_PUSH(&options->monitor);
    if (slot)
        *slot = value;
    return slot || complain("out of memory");
}

static bool take_attach(struct options *options, const char *value)
{
    options->has_attach = true;
    return text_parse_number(value, 10, &options->attach) || complain("--attach takes a number, not '%s'", value);
}

static bool take_readable(struct options *options, const char *value)
{
    struct range range;
    const char *end = parse_address_before(value, '-', &range.start);
    if (!end || !text_parse_number(end, 16, &range.end) || range.end <= range.start)
        return complain("--readable takes START-END in hex, not '%s'", value);
    struct range *slot = ARRAY_PUSH(&options->readable);
    if (slot)
        *slot = range;
    return slot || complain("out of memory");
}

static bool take_format(struct options *options, const char *value)
{
    static const char *const formats[] = {"folded", "svg", "pprof"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(value, formats[i]) == 0) {
            options->format = formats[i];
            return true;
        }
    }
    return complain("unknown format '%s'; the formats are folded, svg and pprof", value);
}

struct option_row {
    const char *name;
    unsigned commands;
    enum {
        OPTION_FLAG,
        OPTION_STRING,
        OPTION_PARSED,
    } kind;
    size_t member;
    bool (*take)(struct options *options, const char *value);
};

#define FLAG(member) OPTION_FLAG, offsetof(struct options, member), NULL
#define STRING(member) OPTION_STRING, offsetof(struct options, member), NULL
#define PARSED(function) OPTION_PARSED, 0, function

static const struct option_row rows[] = {
    {"--core", STACKS, PARSED(take_core)},
    {"--remote", STACKS, PARSED(take_remote)},
    {"--memory", STACKS, PARSED(take_memory)},
    {"--set-register", STACKS, PARSED(take_register)},
    {"--exe", PRINTING, STRING(exe)},
    {"--arch", STACKS, STRING(arch)},
    {"--load-address", STACKS, PARSED(take_load_address)},
    {"--baud", STACKS, PARSED(take_baud)},
    {"--timeout", STACKS, PARSED(take_timeout)},
    {"--monitor", STACKS, PARSED(take_monitor)},
    {"--attach", STACKS, PARSED(take_attach)},
    {"--detach", STACKS, FLAG(detach)},
    {"--readable", STACKS, PARSED(take_readable)},
    {"--sysroot", EVERY, STRING(sysroot)},
    {"--debug-dir", EVERY, PARSED(take_debug_dir)},
    {"--methods", WALKING, PARSED(take_methods)},
    {"--max-frames", WALKING, PARSED(take_max_frames)},
    {"--thread", EVERY, PARSED(take_thread)},
    {"--json", COMMAND_BT | COMMAND_SYMBOLIZE, FLAG(json)},
    {"--no-source", EVERY, FLAG(no_source)},
    {"--strict", COMMAND_BT | COMMAND_SYMBOLIZE, FLAG(strict)},
    {"--explain", STACKS, FLAG(explain)},
    {"--group", PRINTING, FLAG(group)},
    {"--no-fold", PRINTING, FLAG(no_fold)},
    {"--source", PRINTING, FLAG(show_source)},
    {"--registers", STACKS, FLAG(show_registers)},
    {"--verbose", PRINTING, FLAG(verbose)},
    {"--output", EVERY & ~COMMAND_SHELL, STRING(output)},
    {"-o", EVERY & ~COMMAND_SHELL, STRING(output)},
    {"--rate", COMMAND_PROFILE, PARSED(take_rate)},
    {"--duration", COMMAND_PROFILE, PARSED(take_duration)},
    {"--format", COMMAND_PROFILE, PARSED(take_format)},
    {"--wall", COMMAND_PROFILE, FLAG(wall)},
    {"--no-perf", COMMAND_PROFILE, FLAG(no_perf)},
};

static const struct option_row *row_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strlen(rows[i].name) == length && strncasecmp(name, rows[i].name, length) == 0)
            return &rows[i];
    return NULL;
}

/* Takes the option at `*words`, and leaves `*words` at the last word that it used. */
static bool take_option(struct options *options, char ***words)
{
    const char *word = **words;
    size_t length = strcspn(word, "=");
    const struct option_row *row = row_named(word, length);
    if (!row)
        return complain("unknown option '%s'; see unspool --help", word);
    if (!(row->commands & options->command))
        return complain("%s does not apply to this command; see unspool --help", row->name);

    void *member = (char *)options + row->member;
    if (row->kind == OPTION_FLAG) {
        *(bool *)member = true;
        return !word[length] || complain("%s takes no value", row->name);
    }
    const char *value = word[length] ? word + length + 1 : *++*words;
    if (!value || !*value)
        return complain("%s needs a value", row->name);
    if (row->kind == OPTION_PARSED)
        return row->take(options, value);
    *(const char **)member = value;
    return true;
}

static bool take_operand(struct options *options, const char *word)
{
    if (options->command == COMMAND_SYMBOLIZE) {
        if (options->input)
            return complain("symbolize takes one file");
        options->input = word;
        return true;
    }
    uint64_t pid;
    if (!text_parse_number(word, 10, &pid) || pid == 0 || pid > INT_MAX)
        return complain("'%s' is not a process id; a core goes after --core, and a program to run after --", word);
    options->pid = (int)pid;
    return set_target(options, TARGET_PROCESS);
}

static bool take_rest(struct options *options, char **words)
{
    if (options->command == COMMAND_SYMBOLIZE) {
        for (; *words; words++)
            if (!take_operand(options, *words))
                return false;
        return true;
    }
    options->program = words;
    return *words ? set_target(options, TARGET_PROGRAM) : complain("-- needs a program to run");
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return one && other && stat(one, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Not an error, since a script may name directories that only some machines have. */
static void check_directory(const char *option, const char *path)
{
    if (path && access(path, F_OK) != 0)
        complain("warning: %s %s: %s", option, path, strerror(errno));
}

static bool check_combination(struct options *options)
{
    check_directory("--sysroot", options->sysroot);
    for (size_t i = 0; i < options->debug_dirs.count; i++)
        check_directory("--debug-dir", options->debug_dirs.items[i]);
    const char *inputs[] = {options->input, options->core, options->exe};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (is_same_file(inputs[i], options->output))
            return complain("%s would be overwritten while it is read; give -o another file", options->output);
    if (options->command == COMMAND_SYMBOLIZE)
        return true;
    if (options->registers.count && options->target != TARGET_DUMP && options->target != TARGET_REMOTE &&
        !set_target(options, TARGET_DUMP))
        return false;
    if (options->target != TARGET_REMOTE && (options->baud || options->timeout > 0 || options->monitor.count ||
                                             options->has_attach || options->detach || options->readable.count))
        return complain("--baud, --timeout, --monitor, --attach, --detach and --readable apply only to --remote");
    if (options->target == TARGET_NONE)
        return complain(options->command == COMMAND_PROFILE
                            ? "give a PID or -- PROGRAM"
                            : "give a target: a PID, --core FILE, --remote ADDRESS or -- PROGRAM; see unspool --help");
    if (options->target == TARGET_DUMP && !options->exe)
        return complain("--memory and --set-register need the firmware's ELF file, with --exe");
    if (options->target == TARGET_CORE && (options->arch || options->has_load_address))
        return complain("--arch and --load-address do not apply to a core");
    bool is_local = options->target == TARGET_PROCESS || options->target == TARGET_PROGRAM;
    if (is_local && (options->exe || options->arch || options->has_load_address))
        return complain("--exe, --arch and --load-address do not apply to a process on this machine");
    return true;
}

bool command_line_parse(enum command command, char **words, struct options *options)
{
    *options = (struct options){.command = command, .walk.max_frames = DEFAULT_MAX_FRAMES};
    for (; *words; words++) {
        if (strcmp(*words, "--") == 0)
            return take_rest(options, words + 1) && check_combination(options);
        bool is_option = (*words)[0] == '-' && (*words)[1];
        if (!(is_option ? take_option(options, &words) : take_operand(options, *words)))
            return false;
    }
    return check_combination(options);
}

void command_line_free(struct options *options)
{
    free(options->memory.items);
    free(options->registers.items);
    free(options->monitor.items);
    free(options->readable.items);
    free(options->debug_dirs.items);
}
