/* The command line of `unspool`, parsed. */
#pragma once

#include "base/buffer.h"

#include <unspool/walk.h>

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
};

enum target_kind {
    TARGET_NONE,
    TARGET_PROCESS,
    TARGET_PROGRAM,
    TARGET_CORE,
    TARGET_REMOTE,
    TARGET_DUMP,
};

enum profile_format {
    FORMAT_BY_SUFFIX,
    FORMAT_FOLDED,
    FORMAT_SVG,
    FORMAT_PPROF,
};

enum audit_starts {
    STARTS_BOTH,
    STARTS_KNOWN,
    STARTS_UNKNOWN,
};

struct optional_number {
    uint64_t value; /* 0 if not given */
    bool is_given;
};

struct memory_option {
    uint64_t address;
    const char *path;
};

struct register_option {
    char name[32];
    uint64_t value;
};

typedef ARRAY(const char *) string_list; /* `items` is NULL or ends with NULL, which `count` leaves out */
typedef ARRAY(struct memory_option) memory_list;
typedef ARRAY(struct register_option) register_list;
typedef ARRAY(struct range) range_list;

/* Strings point into argv, and are NULL where the option was not given. */
struct options {
    enum command command;
    enum target_kind target;
    int pid;
    char **program; /* the words after "--", ending with NULL */
    const char *core;
    const char *remote;
    const char *exe;
    const struct unspool_arch *arch;
    const char *input; /* the operand of a command that takes no PID */
    memory_list memory;
    register_list registers;
    struct optional_number load_address;

    /* Only with --remote. */
    unsigned baud;  /* 0 if not given */
    double timeout; /* in seconds; 0 if not given */
    string_list monitor;
    range_list readable;
    struct optional_number attach;
    bool detach;

    const char *sysroot;
    string_list debug_dirs;

    struct unspool_walk_options walk; /* --methods and --max-frames */
    struct optional_number thread;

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

    struct {
        enum audit_starts starts;
        struct optional_number address;
        unsigned one_in; /* 0 if not given */
        struct optional_number seed;
        bool lists_declined;
    } audit;
};

static inline bool options_select_thread(const struct options *options, uint64_t tid)
{
    return !options->thread.is_given || options->thread.value == tid;
}
