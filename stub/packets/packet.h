/* The packet table, and what a handler gets. Each family is one file with one table, listed in families.c. */
#pragma once

#include "rsp/fields.h"
#include "target/inspect.h"
#include "target/ops.h"

/* -1 stands for all, and 0 for any. */
struct thread_id {
    pid_t pid;
    int64_t tid;
};

/* A handler appends to `reply`; leaving it empty says that the packet is not supported. */
struct request {
    struct connection *connection;
    struct target *target;
    const struct target_ops *ops; /* the target's, with the groups that the packet needs */
    const struct packet *packet;
    struct thread_id selection;
    struct process *process; /* the selected ones (by Hg, or lldb's thread suffix); NULL if there are none */
    struct thread *thread;
    char *arguments; /* what follows the name and its separator. Writable, and followed by a NUL */
    size_t size;
    struct buffer *reply;                          /* plain bytes, which the framer escapes */
    void (*continuation)(struct request *request); /* see `request_defer` */
    int64_t memo;                                  /* for the handler to leave to its continuation */
    bool silent;                                   /* set it to send no reply at all */
};

enum packet_need {
    NEEDS_PROCESS = 1 << 0,
    NEEDS_THREAD = 1 << 1, /* a stopped one; a ";thread:ID;" suffix picks it, and is cut off */
    NEEDS_PAUSE = 1 << 2, /* running threads are stopped for the handler and its continuations, unknown to the client */
    NEEDS_GDB = 1 << 3,   /* to the other dialect the packet is unknown, and its feature is not announced */
    NEEDS_LLDB = 1 << 4,
    NEEDS_NO_SEPARATOR = 1 << 5, /* a number or thread id follows the name at once, as in "m1000,4" */

    NEEDS_TRACE_FRAME =
        1 << 10, /* the entry counts only while the client looks at a frame that a tracepoint collected */

    /* Groups of the target's operations. Without them, a packet is not announced. It is refused if it would change the
     * target, and otherwise unknown. */
    NEEDS_WRITE = 1 << 6,
    NEEDS_RUN = 1 << 7,
    NEEDS_POINTS = 1 << 8,
    NEEDS_START = 1 << 9, /* also for the files, processes and shell of this machine */
};

/* The longest name wins that is followed by the end of the packet, or by one of ":;,". So a name may have several
 * parts, such as "qXfer:auxv:read" or "vFile:open". */
struct packet {
    const char *name; /* NULL ends a table */
    void (*handler)(struct request *request);
    unsigned needs;      /* enum packet_need */
    bool changes_target; /* refused under --read-only: it writes, signals, or runs a program */
    const char *feature; /* for the reply to qSupported, such as "qXfer:auxv:read+"; or NULL */
};

/* Sends no reply yet, and holds later packets back. `continuation` is called like a handler on each turn of the loop,
 * and must defer again until it can answer. */
void request_defer(struct request *request, void (*continuation)(struct request *request));

static inline struct rsp_scan request_scan(const struct request *request)
{
    return rsp_scan_make(request->arguments, request->size);
}

/* Whether `scan` has read all of the arguments. If not, the reply says that they are malformed. */
MUST_CHECK bool request_parsed(struct request *request, const struct rsp_scan *scan);

/* The selected process as the client knows it: for a clone child, its parent. */
struct process *request_shown_process(const struct request *request);

/* The thread whose stop the client last heard of, which is not the one that it last read; or else the selected one. */
struct thread *request_stopped_thread(const struct request *request);

/* How many registers `g` has. */
unsigned request_register_count(const struct request *request);

void reply_ok(struct request *request);

/* Appends "key:value;" with the value in hex. */
void reply_put_text(struct buffer *out, const char *key, const char *text);

/* Replaces the reply with an error, as text for a client that takes text. `code` is an errno value. */
PRINTF_LIKE(3) void reply_error(struct request *request, int code, const char *format, ...);

/* The same for a packet that starts, resumes or changes a program, in whose errors every gdb takes text. */
void reply_refusal(struct request *request, int code, const char *text);

/* The error for arguments that cannot be parsed, which is also logged. */
void reply_malformed(struct request *request);

/* Takes an argument of 0 or 1, and replies. False if it is neither. */
bool request_flag(struct request *request, bool *flag);

/* Takes a process id as the only argument. False, with an error in the reply, if it is none. */
MUST_CHECK bool request_pid(struct request *request, pid_t *pid);

static inline struct thread_id thread_id_of(const struct thread *thread)
{
    return (struct thread_id){thread->process->shown_pid, (int64_t)thread->tid};
}

static inline struct thread_id thread_id_of_stop(const struct stop *stop)
{
    return (struct thread_id){stop->pid, (int64_t)stop->tid};
}

/* "pPID.TID" or "TID", as the client expects. Either is read. */
void thread_id_write(struct buffer *out, const struct connection *connection, struct thread_id id);
void thread_id_scan(struct rsp_scan *scan, struct thread_id *id);
bool thread_id_matches(struct thread_id id, const struct thread *thread);

/* The first thread that `id` matches, or NULL. */
struct thread *thread_id_find(const struct target *target, struct thread_id id);

/* A signal's number in the client's dialect, and back; 0 for one that the target lacks. */
int signal_to_client(const struct connection *connection, int signal);
int signal_from_client(const struct connection *connection, int number);

/* The same from gdb's numbering. */
int signal_for_client(const struct connection *connection, int rsp_signal);

/* Every family's table, ending with NULL. */
extern const struct packet *const packet_families[];
