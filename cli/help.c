#include "cli/help.h"

#include "cli/option_table.h"

#include <string.h>

enum {
    HELP_COLUMN = 30,
};

void help_overview(FILE *out, const struct subcommand *subcommands)
{
    fputs("Usage: unspool COMMAND [OPTION]...\n"
          "Backtraces of processes, cores, remote stubs and firmware, with or without unwind tables.\n\n",
          out);
    for (const struct subcommand *subcommand = subcommands; subcommand->name; subcommand++)
        fprintf(out, "  %-12s%s\n", subcommand->name, subcommand->summary);
    fputs("\nunspool COMMAND --help lists a command's options, with examples.\n", out);
}

static const char *next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end ? end + 1 : NULL;
}

static void print_option(FILE *out, const struct option_row *row)
{
    int width = fprintf(out, "  %s%s%s", row->name, row->value ? " " : "", row->value ? row->value : "");
    bool fits = width + 2 <= HELP_COLUMN;
    fprintf(out, "%s%*s%s\n", fits ? "" : "\n", fits ? HELP_COLUMN - width : HELP_COLUMN, "", row->help);
}

static void print_options(FILE *out, enum command command)
{
    const char *heading = NULL;
    bool has_lists = false;
    for (const struct option_row *row = option_rows; row->help; row++) {
        if (!row->name)
            heading = row->help;
        if (!(row->commands & command))
            continue;
        if (heading)
            fprintf(out, "\n%s:\n", heading);
        heading = NULL;
        has_lists |= option_repeats(row);
        print_option(out, row);
    }
    if (has_lists)
        fputs("\nAn option whose value ends in ... may be repeated.\n", out);
}

void help_subcommand(FILE *out, const struct subcommand *subcommand)
{
    for (const char *line = subcommand->synopsis; line; line = next_line(line))
        fprintf(out, "%6s unspool %s %.*s\n", line == subcommand->synopsis ? "Usage:" : "", subcommand->name,
                (int)strcspn(line, "\n"), line);
    fprintf(out, "%s.\n", subcommand->summary);
    print_options(out, subcommand->command);
    fputs("\nExamples:\n", out);
    for (const char *line = subcommand->examples; line; line = next_line(line))
        fprintf(out, "  %.*s\n", (int)strcspn(line, "\n"), line);
}
