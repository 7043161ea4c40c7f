/* The command line of `unspool`, parsed. */
#pragma once

#include "target/request.h"

#include <string.h>

enum exit_status {
    EXIT_UNREADABLE = 1,
    EXIT_USAGE = 2,
    EXIT_INCOMPLETE = 3,
};

enum command {
    COMMAND_BT = 1 << 0,
    COMMAND_SHELL = 1 << 1,
    COMMAND_PROFILE = 1 << 2,
    COMMAND_SYMBOLIZE = 1 << 3,
    COMMAND_AUDIT = 1 << 4,
    COMMAND_SERVE = 1 << 6,
    COMMAND_SYNTHESIZE = 1 << 5,
};

enum profile_format {
    FORMAT_BY_SUFFIX,
    FORMAT_FOLDED,
    FORMAT_SVG,
    FORMAT_PPROF,
};

enum table_format {
    TABLES_DEFAULT,
    TABLES_DEBUG,
    TABLES_ELF,
    TABLES_BREAKPAD,
};

enum audit_starts {
    STARTS_BOTH,
    STARTS_KNOWN,
    STARTS_UNKNOWN,
};

typedef ARRAY(int) pid_list;

/* Strings point into argv, and are NULL where the option was not given. */
struct options {
    enum command command;
    struct target_request target;
    pid_list pids; /* of which `target` has the first */
    bool tree;
    const char *thread_name; /* of the only threads that are wanted */
    const char *input;       /* the operand of a command that takes no PID */

    string_list server_words; /* the options that `serve` leaves to the server */

    const char *output; /* -o */
    bool json;
    bool no_source;
    bool strict;
    bool explain;
    bool group;
    bool no_fold;
    bool show_source;
    bool show_registers;
    bool show_arguments;
    bool show_locals;
    bool verbose;
    bool wide;
    string_list source_map; /* each FROM=TO */

    unsigned rate;   /* in Hz; 0 if not given */
    double duration; /* in seconds; 0 if not given */
    enum profile_format format;
    bool wall;
    bool no_perf;

    enum table_format table_format;

    struct {
        enum audit_starts starts;
        struct optional_number address;
        unsigned one_in; /* 0 if not given */
        struct optional_number seed;
        bool lists_declined;
    } audit;
};

static inline bool options_name_several_processes(const struct options *options)
{
    return options->tree || options->pids.count > 1;
}

/* Linux keeps only the start of a thread's name. */
static inline bool thread_name_matches(const char *name, const char *wanted)
{
    const size_t kept = 15;
    return strlen(name) == kept ? strncmp(name, wanted, kept) == 0 : strcmp(name, wanted) == 0;
}

static inline bool options_select_name(const struct options *options, const char *name)
{
    return !options->thread_name || thread_name_matches(name, options->thread_name);
}
