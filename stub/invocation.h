/* The server's command line: gdbserver's, and lldb-server's after the word "gdbserver" or "platform". */
#pragma once

#include "rsp/transport.h"
#include "stub/admission.h"
#include "stub/server.h"

/* Strings point into `argv`. */
struct invocation {
    struct server_options server;

    struct rsp_address address; /* unless `fd` is set */
    int fd;                     /* an inherited connection, or -1 */
    bool reverse_connect;
    struct admission admission;
    int public_port;       /* where lldb reaches us through a forwarder, or 0 */
    int port_fd;           /* gets the port that was picked, unless -1 */
    const char *port_file; /* likewise, unless NULL */

    char **program; /* with its arguments, ending with NULL; or NULL */
    pid_t attach_pid;
    const char *attach_name;

    bool new_session;
    bool debug;
    const char *debug_file;
    const char *debug_format;
};

enum invocation_outcome {
    INVOCATION_SERVE,
    INVOCATION_ANSWERED, /* `message` is the help or the version */
    INVOCATION_REFUSED,  /* `message` is one line that says why */
};

/* Changes `argv`, so that the wrapper's words end with NULL. With `has_target`, it need name nothing to debug. */
enum invocation_outcome invocation_parse(char **argv, bool has_target, struct invocation *options,
                                         struct buffer *message);
