/* The event loop: one thread and one `poll`, over connections, signals and whatever else is watched. */
#pragma once

#include "rsp/transport.h"
#include "target/target.h"

#include <poll.h>

enum disabled_packet {
    DISABLE_VCONT = 1 << 0,
    DISABLE_STOP_THREAD = 1 << 1, /* "Tthread": no thread in stop replies */
    DISABLE_QC = 1 << 2,
    DISABLE_THREAD_INFO = 1 << 3, /* "qfThreadInfo" */
    DISABLE_T_REPLY = 1 << 4,     /* "T": S replies instead */
    DISABLE_VCONT_STEP = 1 << 5,  /* "vConts": the client is to step by breakpoints */
};

struct connection;
struct request;

/* Takes what a client sends, in place of the packet table and the target. */
struct front {
    void (*take_packet)(void *context, struct request *request);
    void (*interrupt)(void *context, struct connection *connection);
    void (*part)(void *context, struct connection *connection); /* it is about to close */
    void *context;
};

struct server_options {
    bool multi; /* stay when there is no program */
    bool once;  /* exit when the last connection closes; set it for stdio and any other link that cannot return */
    bool read_only;
    bool synthesis; /* give the debugger the unwind tables that a program lacks */
    bool disable_randomization;
    bool startup_with_shell;
    bool shell_expands;        /* the command line's arguments are shell text */
    bool stdio_is_link;        /* programs read /dev/null, and write to our standard error */
    unsigned disabled_packets; /* enum disabled_packet */
    char *const *wrapper;      /* NULL-terminated, or NULL */
    const struct front *front; /* or NULL */
};

/* A descriptor, a deadline, or both. The owner keeps it alive while it is watched, and may change it at any time. */
struct watch {
    int fd;           /* or -1 */
    short events;     /* as for poll */
    int64_t deadline; /* by `clock_ms`; 0 for none. It is cleared before `ready` is called */
    void (*ready)(struct watch *watch, short events); /* `events` is 0 at the deadline. It may unwatch anything */
    void *context;
};

struct server {
    struct server_options options;
    struct tracer *tracer;
    struct target *target; /* the command line's, which outlives connections; further clients each get their own */
    struct connection *connections;
    struct rsp_address address; /* where clients reach us; its text is NULL if we do not listen */
    char *directory;            /* owned: for programs whose client names none; or NULL */
    char **command;             /* owned: the last one launched, for a restart; or NULL */
    bool command_is_shell_text;
    ARRAY(struct watch *) watches;
    struct watch signals;
    ARRAY(struct pollfd) polled;
    bool exiting;
};

/* Blocks SIGCHLD and the signals that end the server, and SIGPIPE. Clients get the `given` target, which stays
 * the caller's, or for NULL this machine's processes. False with errno set. */
MUST_CHECK bool server_init(struct server *server, const struct server_options *options, struct target *given);

/* For the command line: these return once the program is stopped, having logged either that or why not. */
MUST_CHECK bool server_launch(struct server *server, char *const *command);
MUST_CHECK bool server_attach(struct server *server, pid_t pid);

/* Starts a program in any target, as `target_launch` does, with the server's defaults. */
struct launch_settings;
pid_t server_start_program(struct server *server, struct target *target, const struct launch_settings *settings,
                           char *const *command);

/* Logs how a launch or attach has ended, and gives the process or NULL. */
struct process *server_announce_start(const struct server *server, const struct target *target, pid_t pid);

/* Serves until there is nothing left to serve, or `exiting` is set. */
void server_run(struct server *server);

/* Removes every trap, kills what was launched, detaches from the rest, and frees everything. */
void server_finish(struct server *server);

MUST_CHECK bool server_watch(struct server *server, struct watch *watch);
void server_unwatch(struct server *server, struct watch *watch);
