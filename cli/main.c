#include "cli/audit.h"
#include "cli/backtrace.h"
#include "cli/diagnostic.h"
#include "cli/download.h"
#include "cli/help.h"
#include "cli/profile/profile.h"
#include "cli/serve.h"
#include "cli/shell/shell.h"
#include "cli/symbolize/symbolize.h"
#include "cli/synthesize.h"
#include "target/rescue.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    LOCAL_TARGETS = 1 << TARGET_PROCESS | 1 << TARGET_PROGRAM,
    OTHER_TARGETS = 1 << TARGET_CORE | 1 << TARGET_REMOTE | 1 << TARGET_DUMP,
};

static const struct subcommand subcommands[] = {
    {
        .name = "bt",
        .command = COMMAND_BT,
        .run = backtrace_main,
        .targets = LOCAL_TARGETS | OTHER_TARGETS,
        .summary = "Print every thread's stack",
        .synopsis = "[OPTION]... PID...\n"
                    "[OPTION]... -- PROGRAM [ARG]...\n"
                    "[OPTION]... --core FILE\n"
                    "[OPTION]... --remote STUB\n"
                    "[OPTION]... --exe FILE --memory ADDRESS=FILE --set-register NAME=VALUE...",
        .examples = "unspool bt 4120\n"
                    "unspool bt --tree --group 812   # a service with its workers\n"
                    "unspool bt -- make check        # a trace for each process that crashes\n"
                    "unspool bt --core core.zst --sysroot /srv/boards/mips\n"
                    "unspool bt --remote localhost:3333 --exe firmware.elf",
    },
    {
        .name = "shell",
        .command = COMMAND_SHELL,
        .run = shell_main,
        .targets = LOCAL_TARGETS | OTHER_TARGETS,
        .summary = "Look at threads, frames, registers and memory interactively",
        .synopsis = "[OPTION]... PID | --core FILE | --remote STUB | -- PROGRAM [ARG]...",
        .examples = "unspool shell --core core       # then type help\n"
                    "echo 'bt all' | unspool shell 4120",
    },
    {
        .name = "serve",
        .command = COMMAND_SERVE,
        .run = serve_main,
        .targets = 1 << TARGET_CORE | 1 << TARGET_REMOTE | 1 << TARGET_DUMP,
        .operand = "address for the debugger, such as :2345 or -",
        .summary = "Give gdb or lldb a core, a firmware's dump, or a chip's tasks",
        .synopsis = "[OPTION]... COMM --core FILE\n"
                    "[OPTION]... COMM --remote ADDRESS [--exe FILE]\n"
                    "[OPTION]... COMM --exe FILE --memory ADDRESS=FILE --set-register NAME=VALUE...",
        .examples = "gdb -ex 'target remote | unspool serve - --core core.zst'\n"
                    "unspool serve :2331 --remote localhost:3333 --exe firmware.elf\n"
                    "unspool serve :2345 --core core --sysroot /srv/boards/mips",
    },
    {
        .name = "profile",
        .command = COMMAND_PROFILE,
        .run = profile_main,
        .targets = LOCAL_TARGETS | 1 << TARGET_REMOTE,
        .summary = "Sample stacks, for a flame graph or pprof",
        .synopsis = "[OPTION]... PID...\n"
                    "[OPTION]... -- PROGRAM [ARG]...\n"
                    "[OPTION]... --remote STUB --exe FILE",
        .examples = "unspool profile --duration 10 -o flame.svg 4120\n"
                    "unspool profile --wall -- ./server --port 8080",
    },
    {
        .name = "symbolize",
        .command = COMMAND_SYMBOLIZE,
        .run = symbolize_main,
        .operand = "file",
        .reads_stdin = true,
        .summary = "Add names and lines to a saved JSON trace, by build id",
        .synopsis = "[OPTION]... [FILE]",
        .examples = "unspool symbolize --debug-dir builds trace.json\n"
                    "ssh board unspool bt --json --no-source 412 | unspool symbolize --debug-dir builds",
    },
    {
        .name = "synthesize",
        .command = COMMAND_SYNTHESIZE,
        .run = synthesize_main,
        .operand = "ELF file",
        .summary = "Write the unwind tables that a file lacks, for gdb, lldb, perf or Breakpad",
        .synopsis = "[OPTION]... FILE -o OUT",
        .examples = "unspool synthesize firmware.elf -o firmware.tables\n"
                    "unspool synthesize libvendor.so -o patched/libvendor.so --format elf",
    },
    {
        .name = "audit",
        .command = COMMAND_AUDIT,
        .run = audit_main,
        .operand = "ELF file",
        .summary = "Compare emulation with a file's own CFI, at every instruction",
        .synopsis = "[OPTION]... FILE",
        .examples = "unspool audit --one-in 20 /usr/lib/x86_64-linux-gnu/libc.so.6\n"
                    "unspool audit --address 0x1a40 --declined ./program",
    },
    {0},
};

static bool asks_for_help(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcasecmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            return true;
    return false;
}

static int flushed(void)
{
    return fflush(stdout) != 0 || ferror(stdout) ? EXIT_UNREADABLE : 0;
}

static const struct subcommand *subcommand_named(const char *name)
{
    for (const struct subcommand *subcommand = subcommands; name && subcommand->name; subcommand++)
        if (strcasecmp(name, subcommand->name) == 0)
            return subcommand;
    return NULL;
}

static int help(const struct subcommand *subcommand)
{
    if (subcommand)
        help_subcommand(stdout, subcommand);
    else
        help_overview(stdout, subcommands);
    return flushed();
}

/* What the subcommand and its output mean for the target. */
static int run_parsed(const struct subcommand *subcommand, struct options *options)
{
    struct target_request *request = &options->target;
    struct unspool_download_observer downloads = download_observer(NULL);
    request->downloads = options->no_source ? NULL : &downloads;
    request->console = print_console_output;
    request->is_interactive = options->command != COMMAND_BT;
    request->needs_registers = options->show_registers || (options->explain && request->kind == TARGET_REMOTE);
    request->needs_values = options->show_arguments || options->show_locals;
    request->reserves_output = options->json && (!options->output || strcmp(options->output, "-") == 0);
    int status = subcommand->run(options);
    request->downloads = NULL;
    return status;
}

static int run(const struct subcommand *subcommand, char **words)
{
    struct options options;
    int status = command_line_parse(subcommand, words, &options) ? run_parsed(subcommand, &options) : EXIT_USAGE;
    command_line_free(&options);
    return status;
}

/* Under core_pattern there is no standard output or error, and a file of ours must not take their place. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* A script that was saved with CRLF leaves a CR on a line's last word, or as a word of its own. The words of a program
 * to run are not ours to change. Returns the new count. */
static int drop_carriage_returns(int argc, char **argv)
{
    int kept = 0;
    bool is_ours = true;
    for (int i = 0; i < argc; i++) {
        size_t length = strlen(argv[i]);
        bool ends_line = is_ours && length && argv[i][length - 1] == '\r';
        if (ends_line)
            argv[i][length - 1] = '\0';
        is_ours &= strcmp(argv[i], "--") != 0;
        if (!ends_line || argv[i][0])
            argv[kept++] = argv[i];
    }
    argv[kept] = NULL;
    return kept;
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    rescue_install();
    argc = drop_carriage_returns(argc, argv);
    if (argc < 2) {
        help_overview(stderr, subcommands);
        return EXIT_USAGE;
    }
    if (strcasecmp(argv[1], "help") == 0)
        return help(subcommand_named(argv[2]));
    const struct subcommand *subcommand = subcommand_named(argv[1]);
    if (asks_for_help(argv + 1))
        return help(subcommand);
    if (subcommand)
        return run(subcommand, argv + 2);
    if (strcasecmp(argv[1], "--version") == 0) {
        puts("unspool " UNSPOOL_VERSION);
        return flushed();
    }
    complain("unknown command '%s'; see unspool --help", argv[1]);
    return EXIT_USAGE;
}
