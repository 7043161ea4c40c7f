#include "cli/options.h"

#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/option_values.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_FRAMES = 1000000,

    /* Sets of commands. */
    STACKS = COMMAND_BT | COMMAND_SHELL,
    REPORTS = COMMAND_BT | COMMAND_SYMBOLIZE,
    WALKING = STACKS | COMMAND_PROFILE,
    PRINTING = STACKS | COMMAND_SYMBOLIZE,
    EVERY = WALKING | COMMAND_SYMBOLIZE,

    /* Sets of targets. */
    REMOTE = 1 << TARGET_REMOTE,
    BOARDS = REMOTE | 1 << TARGET_DUMP,
    NOT_LOCAL = ~(1 << TARGET_PROCESS | 1 << TARGET_PROGRAM),
    NOT_LAUNCHED = ~(1 << TARGET_PROGRAM),
    ANY = ~0,
};

#define MEMBER(name) offsetof(struct options, name)

static const struct option_row {
    const char *name;
    unsigned commands;
    int targets;
    value_parser *parse; /* NULL for a flag */
    size_t member;
} rows[] = {
    {"--core", STACKS, ANY, value_string, MEMBER(core)},
    {"--remote", STACKS, ANY, value_string, MEMBER(remote)},
    {"--memory", STACKS, ANY, value_memory, MEMBER(memory)},
    {"--set-register", STACKS, BOARDS, value_register, MEMBER(registers)},
    {"--exe", PRINTING, NOT_LOCAL, value_string, MEMBER(exe)},
    {"--arch", STACKS, BOARDS, value_arch, MEMBER(arch)},
    {"--load-address", STACKS, BOARDS, value_address, MEMBER(load_address)},
    {"--baud", STACKS, REMOTE, value_baud, MEMBER(baud)},
    {"--timeout", STACKS, REMOTE, value_seconds, MEMBER(timeout)},
    {"--monitor", STACKS, REMOTE, value_strings, MEMBER(monitor)},
    {"--attach", STACKS, REMOTE, value_id, MEMBER(attach)},
    {"--detach", STACKS, REMOTE, NULL, MEMBER(detach)},
    {"--readable", STACKS, REMOTE, value_range, MEMBER(readable)},
    {"--sysroot", EVERY, ANY, value_string, MEMBER(sysroot)},
    {"--debug-dir", EVERY, ANY, value_strings, MEMBER(debug_dirs)},
    {"--methods", WALKING, ANY, value_methods, MEMBER(walk.rungs)},
    {"--max-frames", WALKING, ANY, value_count, MEMBER(walk.max_frames)},
    {"--thread", EVERY, NOT_LAUNCHED, value_id, MEMBER(thread)},
    {"--json", REPORTS, ANY, NULL, MEMBER(json)},
    {"--no-source", EVERY, ANY, NULL, MEMBER(no_source)},
    {"--strict", REPORTS, ANY, NULL, MEMBER(strict)},
    {"--explain", STACKS, ANY, NULL, MEMBER(explain)},
    {"--group", PRINTING, ANY, NULL, MEMBER(group)},
    {"--no-fold", PRINTING, ANY, NULL, MEMBER(no_fold)},
    {"--source", PRINTING, ANY, NULL, MEMBER(show_source)},
    {"--registers", STACKS, ANY, NULL, MEMBER(show_registers)},
    {"--verbose", PRINTING, ANY, NULL, MEMBER(verbose)},
    {"--output", REPORTS | COMMAND_PROFILE, ANY, value_string, MEMBER(output)},
    {"-o", REPORTS | COMMAND_PROFILE, ANY, value_string, MEMBER(output)},
    {"--rate", COMMAND_PROFILE, ANY, value_rate, MEMBER(rate)},
    {"--duration", COMMAND_PROFILE, ANY, value_seconds, MEMBER(duration)},
    {"--format", COMMAND_PROFILE, ANY, value_format, MEMBER(format)},
    {"--wall", COMMAND_PROFILE, ANY, NULL, MEMBER(wall)},
    {"--no-perf", COMMAND_PROFILE, ANY, NULL, MEMBER(no_perf)},
};

_Static_assert(COUNT_OF(rows) <= 64, "the rows that were given are a mask");

struct parse {
    struct options *options;
    uint64_t given;
    unsigned target_count;
};

static void note_target(struct parse *parse, enum target_kind target)
{
    parse->options->target = target;
    parse->target_count++;
}

static const struct option_row *row_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strlen(rows[i].name) == length && strncasecmp(name, rows[i].name, length) == 0)
            return &rows[i];
    return NULL;
}

/* Takes the option at `*words`, and leaves `*words` at the last word that it used. */
static bool take_option(struct parse *parse, char ***words)
{
    const char *word = **words;
    size_t length = strcspn(word, "=");
    const struct option_row *row = row_named(word, length);
    if (!row)
        return complain("unknown option '%s'; see unspool --help", word);
    if (!(row->commands & parse->options->command))
        return complain("%s does not apply to this command; see unspool --help", row->name);
    parse->given |= BIT(row - rows);
    if (row->member == MEMBER(core) || row->member == MEMBER(remote))
        note_target(parse, row->member == MEMBER(core) ? TARGET_CORE : TARGET_REMOTE);

    void *member = (char *)parse->options + row->member;
    if (!row->parse) {
        *(bool *)member = true;
        return !word[length] || complain("%s takes no value", row->name);
    }
    const char *value = word[length] ? word + length + 1 : *++*words;
    return value && *value ? row->parse(row->name, value, member) : complain("%s needs a value", row->name);
}

static bool take_operand(struct parse *parse, const char *word)
{
    struct options *options = parse->options;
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
    note_target(parse, TARGET_PROCESS);
    return true;
}

static bool take_rest(struct parse *parse, char **words)
{
    if (parse->options->command == COMMAND_SYMBOLIZE) {
        for (; *words; words++)
            if (!take_operand(parse, *words))
                return false;
        return true;
    }
    parse->options->program = words;
    note_target(parse, TARGET_PROGRAM);
    return *words || complain("-- needs a program to run");
}

static bool take_words(struct parse *parse, char **words)
{
    for (; *words; words++) {
        if (strcmp(*words, "--") == 0)
            return take_rest(parse, words + 1);
        bool is_option = (*words)[0] == '-' && (*words)[1];
        if (!(is_option ? take_option(parse, &words) : take_operand(parse, *words)))
            return false;
    }
    return true;
}

static bool check_target(struct parse *parse)
{
    static const char *const names[] = {
        [TARGET_PROCESS] = "a process on this machine",
        [TARGET_PROGRAM] = "a program to run",
        [TARGET_CORE] = "a core",
        [TARGET_REMOTE] = "a remote stub",
        [TARGET_DUMP] = "a firmware's dump",
    };
    const struct options *options = parse->options;
    if (options->memory.count || (options->registers.count && !parse->target_count))
        note_target(parse, TARGET_DUMP);
    if (parse->target_count > 1)
        return complain("give only one target: a PID, --core, --remote, --memory or -- PROGRAM");
    if (parse->target_count == 0)
        return complain(options->command == COMMAND_PROFILE
                            ? "give a PID or -- PROGRAM"
                            : "give a target: a PID, --core FILE, --remote ADDRESS or -- PROGRAM; see unspool --help");
    FOR_EACH_BIT (row, parse->given)
        if (!(rows[row].targets & 1 << options->target))
            return complain("%s does not apply to %s", rows[row].name, names[options->target]);
    return options->target != TARGET_DUMP || options->exe ||
           complain("--memory and --set-register need the firmware's ELF file, with --exe");
}

static bool is_the_file(const char *path, const struct stat *file)
{
    struct stat found;
    return path && (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &found) : stat(path, &found)) == 0 &&
           found.st_dev == file->st_dev && found.st_ino == file->st_ino;
}

/* A core or a field dump may be the only copy. */
static bool check_output(const struct options *options)
{
    struct stat output;
    if (!options->output || stat(options->output, &output) != 0 || !S_ISREG(output.st_mode))
        return true;
    const char *trace = options->command == COMMAND_SYMBOLIZE && !options->input ? "-" : options->input;
    bool is_read =
        is_the_file(trace, &output) || is_the_file(options->core, &output) || is_the_file(options->exe, &output);
    for (size_t i = 0; i < options->memory.count; i++)
        is_read |= is_the_file(options->memory.items[i].path, &output);
    return !is_read || complain("%s would be overwritten while it is read; give -o another file", options->output);
}

/* Not an error, since a script may name directories that only some machines have. */
static void check_directory(const char *option, const char *path)
{
    if (path && access(path, F_OK) != 0)
        complain("warning: %s %s: %s", option, path, strerror(errno));
}

bool command_line_parse(enum command command, char **words, struct options *options)
{
    *options = (struct options){.command = command, .walk.max_frames = DEFAULT_MAX_FRAMES};
    struct parse parse = {.options = options};
    if (!take_words(&parse, words) || (command != COMMAND_SYMBOLIZE && !check_target(&parse)) || !check_output(options))
        return false;
    check_directory("--sysroot", options->sysroot);
    for (size_t i = 0; i < options->debug_dirs.count; i++)
        check_directory("--debug-dir", options->debug_dirs.items[i]);
    return true;
}

void command_line_free(struct options *options)
{
    free(options->memory.items);
    free(options->registers.items);
    free(options->monitor.items);
    free(options->readable.items);
    free(options->debug_dirs.items);
}
