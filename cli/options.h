/* The command line of `unspool`, parsed. */
#pragma once

#include "target/request.h"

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

/* Strings point into argv, and are NULL where the option was not given. */
struct options {
    enum command command;
    struct target_request target;
    const char *input; /* the operand of a command that takes no PID */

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
    bool verbose;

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
