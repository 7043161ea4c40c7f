#include "cli/audit.h"
#include "cli/backtrace.h"
#include "cli/diagnostic.h"
#include "cli/profile/profile.h"
#include "cli/rescue.h"
#include "cli/shell/shell.h"
#include "cli/symbolize/symbolize.h"
#include "target/linux/truncation.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char usage[] =
    "Usage: unspool bt TARGET [OPTION]...       print every thread's stack\n"
    "       unspool shell TARGET [OPTION]...    look around interactively\n"
    "       unspool profile PID | -- PROGRAM [ARG]...\n"
    "                       [--rate HZ] [--duration SECONDS] [--format folded|svg|pprof] [-o FILE]\n"
    "                       [--wall] [--no-perf]\n"
    "       unspool symbolize [FILE]            add names and lines to a saved JSON trace, by build id\n"
    "       unspool audit FILE                  compare emulation with the file's own CFI\n"
    "\n"
    "Targets:\n"
    "  PID                            a process, which is left as it was found\n"
    "  --core FILE [--exe FILE]       a core, plain or compressed; - is standard input\n"
    "  --remote HOST:PORT|unix:PATH|/dev/ttyX [--exe FILE]\n"
    "                                 a GDB remote stub; '| COMMAND' talks to a command's stdio\n"
    "  --exe FILE --memory ADDRESS=FILE... --set-register NAME=VALUE...\n"
    "                                 a firmware's RAM and register dump\n"
    "  -- PROGRAM [ARG]...            run it, and print its threads on a fatal signal\n"
    "\n"
    "Unwinding:\n"
    "  --thread TID                   only this thread\n"
    "  --max-frames N                 0 means no limit; the default is 1000000\n"
    "  --methods LIST                 only these of cfi, emulation and frame-pointer\n"
    "  --strict                       exit with 3 when a trace ends before its outermost frame\n"
    "Files:\n"
    "  --sysroot DIR                  where the target's files are\n"
    "  --debug-dir DIR                where debug files are, besides /usr/lib/debug; may be repeated\n"
    "  --load-address ADDRESS         where a relocated executable lies, when the stub cannot say\n"
    "  --arch NAME                    the CPU, when neither the stub nor the file can say\n"
    "With --remote:\n"
    "  --baud N                       a serial line's speed\n"
    "  --timeout SECONDS              how long to wait for a reply; the default is 10\n"
    "  --monitor COMMAND              send this to the stub first; may be repeated\n"
    "  --attach N                     have the stub attach to that process or probe target\n"
    "  --detach                       let the target run afterwards, even if it was found stopped\n"
    "  --readable START-END           more memory that may be read on bare metal; may be repeated\n"
    "Output:\n"
    "  --json                         JSON instead of text\n"
    "  -o, --output FILE              write there instead of to standard output\n"
    "  --no-source                    names from symbol tables only: no lines or inlined calls\n"
    "  --group                        print identical stacks once, with their threads\n"
    "  --no-fold                      print every frame of a recursion\n"
    "  --source                       show each frame's line of source\n"
    "  --registers                    show each frame's registers\n"
    "  --explain                      show each frame's row, and why earlier methods were passed over\n"
    "  --verbose                      whole paths, and columns\n";

static const struct subcommand {
    const char *name;
    enum command command;
    int (*run)(const struct options *options);
    int (*run_unparsed)(int argc, char **argv);
} subcommands[] = {
    {"bt", COMMAND_BT, backtrace_main, NULL},
    {"shell", COMMAND_SHELL, shell_main, NULL},
    {"profile", COMMAND_PROFILE, profile_main, NULL},
    {"symbolize", COMMAND_SYMBOLIZE, symbolize_main, NULL},
    {"audit", 0, NULL, audit_main},
};

static bool asks_for_help(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcasecmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
            return true;
    return false;
}

static int print(const char *text)
{
    return fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_UNREADABLE : 0;
}

static int run(const struct subcommand *subcommand, int argc, char **argv)
{
    if (subcommand->run_unparsed)
        return subcommand->run_unparsed(argc, argv);
    if (asks_for_help(argv))
        return print(usage);
    struct options options;
    int status = command_line_parse(subcommand->command, argv + 1, &options) ? subcommand->run(&options) : EXIT_USAGE;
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
    survive_truncated_files("unspool");
    rescue_install();
    argc = drop_carriage_returns(argc, argv);
    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcasecmp(argv[1], subcommands[i].name) == 0)
            return run(&subcommands[i], argc - 1, argv + 1);
    if (strcasecmp(argv[1], "help") == 0 || asks_for_help(argv + 1))
        return print(usage);
    if (strcasecmp(argv[1], "--version") == 0)
        return print("unspool " UNSPOOL_VERSION "\n");
    complain("unknown command '%s'; see unspool --help", argv[1]);
    return EXIT_USAGE;
}
