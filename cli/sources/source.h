/* Where stacks come from: a live process, a launched program, a core, a remote stub or a RAM dump. Each gives an
 * address space and stopped threads. A function here that returns false has printed the cause with `complain`. */
#pragma once

#include "arch/arch.h"
#include "cli/options.h"

enum {
    SOURCE_THREAD_LIMIT = 1 << 18,
};

/* A stack that the other side has already walked. */
struct source_walk {
    ARRAY(struct unspool_frame) frames;
    enum unspool_end end;
    char *end_detail;
};

struct source_thread {
    uint64_t tid;
    char name[64];   /* empty if unknown */
    char signal[16]; /* such as "SIGSEGV"; empty if none */
    uint64_t fault_address;
    bool has_fault_address;
    char note[256]; /* a sentence about the thread's state, such as a fault's cause; empty if none */
    struct unspool_registers registers;
    const struct source_walk *walked; /* the source owns it; NULL to walk from `registers` */
};

enum source_state {
    SOURCE_STOPPED,
    SOURCE_RUNNING,
    SOURCE_GONE, /* it exited or was released; `space` still gives names */
};

/* How long a trace needs its target stopped. */
enum source_need {
    NEEDED_TO_THE_END,
    NEEDED_FOR_WALK, /* its memory stays readable afterwards */
    NEEDED_FOR_MODULES,
    NEEDED_FOR_NAMES, /* they may take the target's own files */
};

struct source;

/* Any of these may be NULL. A target that cannot run has none of the first three. */
struct source_operations {
    /* Lets a stopped target run, and sets SOURCE_RUNNING. */
    bool (*resume)(struct source *source);
    /* Stops a running target. Sets SOURCE_STOPPED, with fresh threads and mappings, or else SOURCE_GONE. */
    bool (*interrupt)(struct source *source);
    /* Serves a running target until it stops or ends by itself (then as `interrupt`), until `timeout_ms` has passed
     * (-1: never), or until a signal handler has run. */
    bool (*wait)(struct source *source, int timeout_ms);
    /* Leaves the target as it was found. It is called once, in any state. */
    void (*release)(struct source *source);
    /* Ends a program that we started. */
    void (*kill)(struct source *source);
    /* Frees `context`, after the space was destroyed. It is also called when opening failed. */
    void (*destroy)(struct source *source);
};

struct source {
    const struct options *options;
    const struct source_operations *operations;
    void *context;

    enum source_state state;
    enum source_need need;
    struct unspool_space *space;
    int pid;                             /* 0 if there is none */
    int exit_status;                     /* of a program that ended, as a shell gives it; else -1 */
    ARRAY(struct source_thread) threads; /* the faulting or current one first */
    ARRAY(char *) warnings;

    struct unspool_accessors accessors; /* private: what `source_create_space` was given */
    size_t warnings_reported;           /* private */
    bool released;                      /* private */
};

/* Opens the target that `options` names. Call `source_close` whatever the result. */
MUST_CHECK bool source_open(struct source *source, const struct options *options);
void source_release(struct source *source);
void source_close(struct source *source);

/* Releases the target if it was needed for no more than `done`. */
void source_release_after(struct source *source, enum source_need done);

/* Each kind of source. It gets `source` zeroed but for `options` and `exit_status`, and sets `operations` and `context`
 * as soon as there is something to clean up. */
MUST_CHECK bool process_source_open(struct source *source);
MUST_CHECK bool program_source_open(struct source *source);
MUST_CHECK bool core_source_open(struct source *source);
MUST_CHECK bool remote_source_open(struct source *source);
MUST_CHECK bool dump_source_open(struct source *source);

/* Makes `source->space`, replacing any earlier one, with --sysroot and --debug-dir applied. `accessors->warn` is not
 * used: the space's warnings become the source's. `flags` is of enum unspool_space_flag. */
MUST_CHECK bool source_create_space(struct source *source, const struct unspool_arch *arch,
                                    const struct unspool_accessors *accessors, unsigned flags);
void source_drop_space(struct source *source);

/* Names generated code from the perf map of the source's process. */
MUST_CHECK bool source_add_perf_map(struct source *source);

/* Appends a zeroed thread, which lives until the next is added. NULL, after a complaint, when out of memory. */
struct source_thread *source_add_thread(struct source *source, uint64_t tid);

/* Moves a thread to the front, and keeps the order of the rest. */
void source_put_first(struct source *source, uint64_t tid);

/* Records a line for the trace's warnings, unless it is there already. */
PRINTF_LIKE(2) void source_warn(struct source *source, const char *format, ...);

/* Prints the warnings that are new since the last call. */
void source_report_warnings(struct source *source);
