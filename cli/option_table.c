#include "cli/option_table.h"

#include <string.h>

enum {
    /* Sets of commands. */
    STACKS = COMMAND_BT | COMMAND_SHELL,
    OPENING = STACKS | COMMAND_SERVE,       /* those that open a core, a stub or a dump */
    CONNECTING = OPENING | COMMAND_PROFILE, /* those that open a stub */
    REPORTS = COMMAND_BT | COMMAND_SYMBOLIZE,
    WALKING = STACKS | COMMAND_PROFILE,
    PRINTING = STACKS | COMMAND_SYMBOLIZE,
    NAMING = WALKING | COMMAND_SYMBOLIZE,

    /* Sets of targets. */
    LOCAL = 1 << TARGET_PROCESS | 1 << TARGET_PROGRAM,
    REMOTE = 1 << TARGET_REMOTE,
    NOT_LOCAL = REMOTE | 1 << TARGET_DUMP | 1 << TARGET_CORE,
    NOT_LAUNCHED = NOT_LOCAL | 1 << TARGET_PROCESS,
    ANY = NOT_LAUNCHED | 1 << TARGET_PROGRAM,
};

#define AT(member) offsetof(struct options, member)

const struct option_row option_rows[] = {
    {.help = "Targets"},
    {"-p, --pid", "PID...", WALKING, ANY, value_pids, AT(pids), "a process, which is left as it was found"},
    {"--tree", NULL, COMMAND_BT | COMMAND_PROFILE, 1 << TARGET_PROCESS, value_flag, AT(tree), "its descendants too"},
    {"--core", "FILE", OPENING, ANY, value_string, AT(target.core),
     "a core, a crash dump or a log with one; - is standard input"},
    {"--remote", "STUB", CONNECTING, ANY, value_string, AT(target.remote),
     "a GDB stub at HOST:PORT, unix:PATH, /dev/ttyX or '| COMMAND'"},
    {"--memory", "[ADDRESS=]FILE...", OPENING, ANY, value_memory, AT(target.memory),
     "a firmware's memory: raw, Intel HEX or S-records"},
    {"--set-register", "NAME=VALUE...", OPENING, NOT_LOCAL, value_register, AT(target.registers),
     "a firmware's register"},
    {"--registers", "FILE", OPENING, NOT_LOCAL, value_string, AT(target.register_file),
     "a firmware's registers, as a crash log has them"},
    {"--rtos", "NAME", CONNECTING, NOT_LOCAL, value_string, AT(target.rtos),
     "freertos, threadx, zephyr or none; by default --exe decides"},

    {.help = "Files"},
    {"--exe", "FILE", CONNECTING | PRINTING, NOT_LOCAL, value_string, AT(target.exe), "the target's executable"},
    {"--rom", "FILE...", CONNECTING, NOT_LOCAL, value_strings, AT(target.roms), "a further ELF file of the same chip"},
    {"--sysroot", "DIR", OPENING | NAMING, ANY, value_string, AT(target.sysroot), "where the target's files are"},
    {"--debug-dir", "DIR...", OPENING | NAMING, ANY, value_strings, AT(target.debug_dirs),
     "where debug files are, besides /usr/lib/debug"},
    {"--load-address", "ADDRESS", CONNECTING, NOT_LOCAL, value_address, AT(target.load_address),
     "where a relocated executable lies, if the stub cannot say"},
    {"--arch", "NAME", CONNECTING, NOT_LOCAL, value_arch, AT(target.arch),
     "the CPU, if neither the stub nor the file can say"},

    {.help = "With --remote"},
    {"--baud", "N", CONNECTING, REMOTE, value_baud, AT(target.baud), "a serial line's speed"},
    {"--timeout", "SECONDS", CONNECTING, REMOTE | 1 << TARGET_PROGRAM, value_seconds, AT(target.timeout),
     "how long to wait for a reply (10), or before a program is shown"},
    {"--monitor", "COMMAND...", CONNECTING, REMOTE, value_strings, AT(target.monitor), "send this to the stub first"},
    {"--attach", "N", CONNECTING, REMOTE, value_id, AT(target.attach),
     "have the stub attach to that process or probe target"},
    {"--detach", NULL, CONNECTING, REMOTE, value_flag, AT(target.detach),
     "let the target run afterwards, even if it was found stopped"},
    {"--readable", "START-END...", CONNECTING, REMOTE, value_range, AT(target.readable),
     "more memory to read on bare metal"},

    {.help = "The debugger's link"},
    {"--allow", "CIDR|any...", COMMAND_SERVE, ANY, value_server_words, AT(server_words), "admit other machines"},
    {"--allow-any-user", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "admit every user of this machine"},
    {"--once", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words), "exit when the debugger leaves"},
    {"--read-only", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "refuse whatever would run or change the target"},
    {"--no-synthesis", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "give the debugger only the target's own files"},
    {"--reverse-connect", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "connect to a debugger that listens at COMM"},
    {"--port-file", "FILE", COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "write the port there when listening"},
    {"--debug", NULL, COMMAND_SERVE, ANY, value_server_words, AT(server_words), "log every packet"},
    {"--debug-file", "FILE", COMMAND_SERVE, ANY, value_server_words, AT(server_words),
     "log there instead of to standard error"},

    {.help = "Unwinding"},
    {"--thread", "TID|NAME", NAMING, NOT_LAUNCHED, value_thread, 0, "only this thread, or those of this name"},
    {"--max-frames", "N", WALKING, ANY, value_count, AT(target.walk.max_frames),
     "0 means no limit; the default is 1000000"},
    {"--methods", "LIST", WALKING, ANY, value_methods, AT(target.walk.rungs),
     "only these of cfi, emulation and frame-pointer"},
    {"--strict", NULL, REPORTS, ANY, value_flag, AT(strict), "exit with 3 if a trace ends before its outermost frame"},

    {.help = "Sampling"},
    {"--rate", "HZ", COMMAND_PROFILE, ANY, value_rate, AT(rate),
     "samples a second: 997 with perf, 100 with ptrace, 50 on a chip"},
    {"--duration", "SECONDS", COMMAND_PROFILE, ANY, value_seconds, AT(duration), "stop after this long"},
    {"--wall", NULL, COMMAND_PROFILE, LOCAL, value_flag, AT(wall), "sample blocked threads too"},
    {"--no-perf", NULL, COMMAND_PROFILE, LOCAL, value_flag, AT(no_perf), "sample with ptrace"},

    {.help = "What to compare"},
    {"--starts", "known|unknown", COMMAND_AUDIT, ANY, value_starts, AT(audit.starts), "only one of the two passes"},
    {"--address", "ADDRESS", COMMAND_AUDIT, ANY, value_address, AT(audit.address),
     "only the function around this address"},
    {"--one-in", "N", COMMAND_AUDIT, ANY, value_positive, AT(audit.one_in), "only a sample of the functions"},
    {"--seed", "N", COMMAND_AUDIT, ANY, value_id, AT(audit.seed), "which sample"},

    {.help = "Output"},
    {"-o, --output", "FILE", REPORTS | COMMAND_PROFILE, ANY, value_string, AT(output),
     "write there instead of to standard output"},
    {"--format", "folded|svg|pprof", COMMAND_PROFILE, ANY, value_format, AT(format),
     "by default the suffix after -o decides, or else folded"},
    {"-o, --output", "FILE", COMMAND_SYNTHESIZE, ANY, value_string, AT(output),
     "the file to write; - is standard output"},
    {"--format", "debug|elf|breakpad", COMMAND_SYNTHESIZE, ANY, value_table_format, AT(table_format),
     "a debug file (the default), a copy that runs, or Breakpad's symbols"},
    {"--json", NULL, REPORTS | COMMAND_AUDIT, ANY, value_flag, AT(json), "JSON instead of text"},
    {"--declined", NULL, COMMAND_AUDIT, ANY, value_flag, AT(audit.lists_declined),
     "also list where emulation declined"},
    {"--no-source", NULL, NAMING, ANY, value_flag, AT(no_source),
     "names from symbol tables only: no lines or inlined calls"},
    {"--group", NULL, PRINTING, ANY, value_flag, AT(group), "print identical stacks once, with their threads"},
    {"--no-fold", NULL, PRINTING, ANY, value_flag, AT(no_fold), "print every frame of a recursion"},
    {"--source", NULL, PRINTING, ANY, value_flag, AT(show_source), "show each frame's line of source"},
    {"--source-map", "FROM=TO...", PRINTING, ANY, value_source_map, AT(source_map),
     "look for source under TO instead of FROM"},
    {"--registers", NULL, STACKS, ANY, value_flag, AT(show_registers), "show each frame's registers"},
    {"--args", NULL, STACKS, ANY, value_flag, AT(show_arguments), "show each frame's arguments, from DWARF"},
    {"--locals", NULL, STACKS, ANY, value_flag, AT(show_locals), "show each frame's local variables, from DWARF"},
    {"--explain", NULL, STACKS, ANY, value_flag, AT(explain),
     "show each frame's row, and why other methods were passed over"},
    {"--wide", NULL, PRINTING, ANY, value_flag, AT(wide), "whole names, however narrow the terminal"},
    {"--verbose", NULL, PRINTING, ANY, value_flag, AT(verbose), "whole names and paths, and columns"},
    {0},
};

const char *option_long_name(const struct option_row *row)
{
    return strstr(row->name, "--");
}

bool option_repeats(const struct option_row *row)
{
    return row->value && strstr(row->value, "...");
}
