/* What to open, and how. A zeroed request has the defaults. It must outlive its target, and owns none of its strings.
 */
#pragma once

#include "base/buffer.h"

#include <unspool/names.h>
#include <unspool/walk.h>

enum target_kind {
    TARGET_NONE,
    TARGET_PROCESS,
    TARGET_PROGRAM,
    TARGET_CORE,
    TARGET_REMOTE,
    TARGET_DUMP,
};

/* How much is read of an RTOS's tasks at each stop. */
enum task_detail {
    TASKS_WHOLE,
    TASKS_LISTED,  /* their names, states and stacks. `tasks_read_registers` does more for one of them */
    TASKS_RUNNING, /* only the one on each CPU */
};

struct optional_number {
    uint64_t value; /* 0 if not given */
    bool is_given;
};

struct memory_option {
    uint64_t address;
    bool has_address; /* a file of records has its own */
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

struct target_request {
    enum target_kind kind;
    int pid;
    char **program; /* with its arguments, ending with NULL */
    const char *core;
    const char *remote;
    const char *exe;
    const struct unspool_arch *arch;
    memory_list memory;
    register_list registers;
    const char *register_file;
    string_list roms;
    const char *rtos; /* a kernel's name or "none"; NULL to find out */
    enum task_detail task_detail;
    struct optional_number load_address;

    /* Only for TARGET_REMOTE. */
    unsigned baud;  /* 0 for the default */
    double timeout; /* in seconds; 0 for the default */
    string_list monitor;
    range_list readable;
    struct optional_number attach;
    bool detach;
    bool is_relayed;                   /* a debugger will drive the stub, which so need not have a target yet */
    void (*console)(const char *text); /* takes what the stub prints; may be NULL */

    const char *sysroot;
    string_list debug_dirs;
    const struct unspool_download_observer *downloads; /* NULL for none. Its context is to be the target */

    struct unspool_walk_options walk;
    struct optional_number thread; /* the only one that is wanted */
    bool is_interactive;           /* a user will run and stop it, and may look at any thread */
    bool needs_registers;          /* so a stack that the other side has walked will not do */
    bool needs_values;             /* so it will not do either, and memory must hold still while they are read */
    bool reserves_output;          /* a program's standard output goes to our standard error */
};

static inline bool request_selects_thread(const struct target_request *request, uint64_t tid)
{
    return !request->thread.is_given || request->thread.value == tid;
}
