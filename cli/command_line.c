#include "cli/command_line.h"

#include "base/text.h"
#include "cli/diagnostic.h"
#include "cli/option_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_FRAMES = 1000000,
    TYPO_LIMIT = 2,
};

static const struct {
    const char *spelling;
    const char *description;
} target_kinds[] = {
    [TARGET_PROCESS] = {"a PID", "a process on this machine"},
    [TARGET_PROGRAM] = {"-- PROGRAM", "a program to run"},
    [TARGET_CORE] = {"--core FILE", "a core"},
    [TARGET_REMOTE] = {"--remote STUB", "a remote stub"},
    [TARGET_DUMP] = {"--memory ADDRESS=FILE", "a firmware's dump"},
};

struct parse {
    const struct subcommand *subcommand;
    struct options *options;
    const struct option_row *misfit[COUNT_OF(target_kinds)]; /* for each kind, a given option that it rules out */
};

static void *member_of(struct options *options, const struct option_row *row)
{
    return (char *)options + row->member;
}

static bool takes(const struct parse *parse, enum target_kind kind)
{
    return parse->subcommand->targets & 1U << kind;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool is_named(const struct option_row *row, const char *word)
{
    size_t length = strcspn(word, "=");
    const char *name = option_long_name(row);
    if (word[1] != '-')
        return name != row->name && word[1] == row->name[1];
    return strlen(name) == length && strncasecmp(word, name, length) == 0;
}

/* Whether at most `limit` letters need to be added, dropped or replaced. */
static bool is_near(const char *word, const char *name, int limit)
{
    for (; *name && *word == *name; name++)
        word++;
    bool has_ended = !*word || *word == '=';
    if (has_ended || !*name)
        return (has_ended ? strlen(name) : strcspn(word, "=")) <= (size_t)limit;
    return limit && (is_near(word + 1, name + 1, limit - 1) || is_near(word + 1, name, limit - 1) ||
                     is_near(word, name + 1, limit - 1));
}

static bool refuse_option(const struct subcommand *subcommand, const char *word)
{
    for (const struct option_row *row = option_rows; row->help; row++)
        if (row->name && is_named(row, word))
            return complain("%s does not apply to this command; see unspool %s --help", option_long_name(row),
                            subcommand->name);
    for (int typos = 1; typos <= TYPO_LIMIT; typos++)
        for (const struct option_row *row = option_rows; row->help; row++)
            if (row->commands & subcommand->command && is_near(word, option_long_name(row), typos))
                return complain("unknown option '%s'; did you mean %s?", word, option_long_name(row));
    return complain("unknown option '%s'; see unspool %s --help", word, subcommand->name);
}

/* Where a name is both a flag and an option with a value, a following word is the value unless it is a PID. */
static const struct option_row *find_row(const struct subcommand *subcommand, char **words)
{
    uint64_t pid;
    bool has_value =
        strchr(*words, '=') || (words[1] && !is_option(words[1]) && !text_parse_number(words[1], 10, &pid));
    const struct option_row *found = NULL;
    for (const struct option_row *row = option_rows; row->help; row++)
        if (row->commands & subcommand->command && is_named(row, *words) &&
            (!found || has_value == (row->value != NULL)))
            found = row;
    return found;
}

/* Takes the option at `*words`, and leaves `*words` at the last word that it used. */
static bool take_option(struct parse *parse, char ***words)
{
    const char *word = **words;
    const struct option_row *row = find_row(parse->subcommand, *words);
    if (!row)
        return refuse_option(parse->subcommand, word);
    for (unsigned kind = 0; kind < COUNT_OF(target_kinds); kind++)
        if (!(row->targets & 1U << kind) && !parse->misfit[kind])
            parse->misfit[kind] = row;

    const char *name = option_long_name(row);
    const char *rest = word + (word[1] == '-' ? strcspn(word, "=") : 2);
    void *member = member_of(parse->options, row);
    if (!row->value)
        return *rest ? complain("%s takes no value", name) : row->parse(name, NULL, member);
    const char *value = *rest ? rest + (*rest == '=') : *++*words;
    if (!value || !*value)
        return complain("%s needs a value", name);
    if ((member == &parse->options->target.core || member == &parse->options->target.remote) && *(const char **)member)
        return complain("give only one target, but %s is repeated", name);
    return row->parse(name, value, member);
}

static bool refuse_operands(const struct subcommand *subcommand)
{
    return complain("%s takes one %s; see unspool %s --help", subcommand->name, subcommand->operand, subcommand->name);
}

static bool take_operand(struct parse *parse, const char *word)
{
    struct options *options = parse->options;
    if (parse->subcommand->operand) {
        bool is_first = !options->input;
        options->input = word;
        return is_first || refuse_operands(parse->subcommand);
    }
    uint64_t number;
    if (!text_parse_number(word, 10, &number))
        return complain("'%s' is not a process id; %s after --", word,
                        takes(parse, TARGET_CORE) ? "a core goes after --core, and a program to run"
                                                  : "a program to run goes");
    return value_pids(NULL, word, &options->pids);
}

static bool take_rest(struct parse *parse, char **words)
{
    if (takes(parse, TARGET_PROGRAM)) {
        parse->options->target.program = words;
        return *words || complain("-- needs a program to run");
    }
    for (; *words; words++)
        if (!take_operand(parse, *words))
            return false;
    return true;
}

static bool take_words(struct parse *parse, char **words)
{
    for (; *words; words++) {
        if (strcmp(*words, "--") == 0)
            return take_rest(parse, words + 1);
        if (!(is_option(*words) ? take_option(parse, &words) : take_operand(parse, *words)))
            return false;
    }
    return true;
}

/* A set of 1 << enum target_kind. */
static unsigned given_targets(const struct options *options)
{
    unsigned given =
        (options->target.pid ? 1U << TARGET_PROCESS : 0) | (options->target.program ? 1U << TARGET_PROGRAM : 0) |
        (options->target.core ? 1U << TARGET_CORE : 0) | (options->target.remote ? 1U << TARGET_REMOTE : 0);
    bool is_dump = (options->target.memory.count && !options->target.core) ||
                   ((options->target.registers.count || options->target.register_file) && !given);
    return given | (is_dump ? 1U << TARGET_DUMP : 0);
}

static bool refuse_targets(const struct subcommand *subcommand, const char *problem)
{
    AUTO_BUFFER struct buffer choices = {0};
    FOR_EACH_BIT (kind, subcommand->targets) {
        const char *separator = subcommand->targets >> kind > 1 ? ", " : " or ";
        buffer_printf(&choices, "%s%s", choices.size ? separator : "", target_kinds[kind].spelling);
    }
    return complain("%s: %s; see unspool %s --help", problem, buffer_string(&choices), subcommand->name);
}

static bool check_target(struct parse *parse)
{
    struct options *options = parse->options;
    options->target.pid = options->pids.count ? options->pids.items[0] : 0;
    if (options->pids.count > 1 && options->command == COMMAND_SHELL)
        return complain("the shell takes only one process");
    if (options_name_several_processes(options) && options->target.thread.is_given)
        return complain("a thread id belongs to one process; give only that, or give --thread a name");
    unsigned given = given_targets(options);
    if (!given || given & (given - 1))
        return refuse_targets(parse->subcommand, given ? "give only one target" : "give a target");
    options->target.kind = (enum target_kind)__builtin_ctz(given);
    const struct option_row *misfit = parse->misfit[options->target.kind];
    if (misfit)
        return complain("%s does not apply to %s", option_long_name(misfit),
                        target_kinds[options->target.kind].description);
    return options->target.kind != TARGET_DUMP || options->target.exe || options->target.memory.count ||
           complain(
               "registers alone make no trace: give the firmware's ELF file with --exe, and its RAM with --memory");
}

static bool is_the_file(const char *path, const struct stat *file)
{
    struct stat found;
    return path && (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &found) : stat(path, &found)) == 0 &&
           found.st_dev == file->st_dev && found.st_ino == file->st_ino;
}

/* A core or a field dump may be the only copy. */
static bool check_output(const struct subcommand *subcommand, const struct options *options)
{
    struct stat output;
    if (!options->output || stat(options->output, &output) != 0 || !S_ISREG(output.st_mode))
        return true;
    const char *trace = subcommand->reads_stdin && !options->input ? "-" : options->input;
    bool is_read = is_the_file(trace, &output) || is_the_file(options->target.core, &output) ||
                   is_the_file(options->target.exe, &output);
    for (size_t i = 0; i < options->target.memory.count; i++)
        is_read |= is_the_file(options->target.memory.items[i].path, &output);
    return !is_read || complain("%s would be overwritten while it is read; give -o another file", options->output);
}

/* Not an error, since a script may name directories that only some machines have. */
static void check_directory(const char *option, const char *path)
{
    if (path && access(path, F_OK) != 0)
        complain("warning: %s %s: %s", option, path, strerror(errno));
}

bool command_line_parse(const struct subcommand *subcommand, char **words, struct options *options)
{
    *options = (struct options){.command = subcommand->command, .target.walk.max_frames = DEFAULT_MAX_FRAMES};
    struct parse parse = {.subcommand = subcommand, .options = options};
    if (!take_words(&parse, words))
        return false;
    if (subcommand->operand && !subcommand->reads_stdin && !options->input)
        return refuse_operands(subcommand);
    if ((subcommand->targets && !check_target(&parse)) || !check_output(subcommand, options))
        return false;
    if (options->no_source && (options->show_arguments || options->show_locals))
        return complain("values come from DWARF, which --no-source leaves unread");
    check_directory("--sysroot", options->target.sysroot);
    for (size_t i = 0; i < options->target.debug_dirs.count; i++)
        check_directory("--debug-dir", options->target.debug_dirs.items[i]);
    return true;
}

void command_line_free(struct options *options)
{
    for (const struct option_row *row = option_rows; row->help; row++) {
        if (option_repeats(row)) {
            void **items = member_of(options, row); /* an ARRAY's first member */
            free(*items);
            *items = NULL;
        }
    }
}
