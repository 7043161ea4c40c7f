/* Synthesized tables that a debugger loads as one more library, without being asked. docs/synthesis.md says when. */
#pragma once

#include "stub/companions/watched.h"
#include "stub/connection.h"
#include "unwind/synthesis/synthesis.h"

/* Tables for some of one module of one process. */
struct companion {
    pid_t pid;
    uint64_t module; /* its key */
    char *path;
    struct buffer bytes; /* for gdb; lldb's are in the file at `path` */
    uint64_t load_bias;
    uint64_t text_address;
    range_array covered;
    char *original; /* the module's path */
    bool is_whole;
    bool is_listed;
    bool is_announced; /* lldb also reads the list for other ends, and loads from it only when told to */
};

enum symbol_inquiry {
    INQUIRY_NOT_MADE,
    INQUIRY_MADE,
    INQUIRY_CLIENT_HAS_MORE,
    INQUIRY_CLIENT_HAS_NO_MORE,
};

/* What a connection keeps. */
struct companions {
    ARRAY(struct companion) list;
    struct map verdicts; /* by a module's key, whether it lacks tables; and by a key and a pc, that it was tried */
    bool is_watching;    /* the client reads lists of libraries, and some module still lacks tables */
    bool can_tell_later; /* as of the last list */
    struct map resumed;  /* each thread's registers as they were when it was last resumed */
    watched_array watched;
    bool was_stepped; /* some thread, at that resume */
    bool follows_hit; /* the last stop was for a watchpoint whose access was yet to happen */
    struct stop held; /* kept back while gdb reads the list; STOP_NONE if there is none */
    char *directory;  /* of lldb's files, or NULL */
    enum symbol_inquiry inquiry;
    bool has_crossings;
};

/* NULL with --no-synthesis, for a client that is neither gdb nor lldb, and when out of memory. */
struct companions *companions_of(struct connection *connection);

/* Makes whatever the stacks of a process need. With `is_last_chance`, it makes whatever they may come to need. */
void companions_update(struct connection *connection, struct process *process, bool is_last_chance);

/* A gdb with no XML reads no list of libraries. If `path` is where it looks for the debug file of a module that lacks
 * tables and has none, this makes a companion there. */
void companions_make_debug_file(struct connection *connection, struct process *process, const char *path);

/* Whether the client has to be told of some companion of the process, which then counts as done. */
bool companions_take_news(struct connection *connection, const struct process *process);

/* The next companion of a module that the process still has, which then counts as given; or NULL. */
const struct companion *companions_next(struct companions *companions, struct process *process, size_t *position);

/* Whether the program itself lacks tables, or rows that lead out of its handlers. */
bool companions_program_lacks_tables(struct connection *connection, struct process *process);

/* Whether a module's tables, or a companion, have a row for an address. */
bool companions_have_row(const struct companions *companions, struct process *process, uint64_t address);

/* Whether a module's tables, or a companion, have a row for an address; or nothing more can be done about it. */
bool companions_cover(struct companions *companions, struct process *process, uint64_t address);
