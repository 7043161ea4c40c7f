/* The server's command line: gdbserver's, and lldb-server's after the word "gdbserver" or "platform". */
#pragma once

#include "rsp/transport.h"
#include "stub/admission.h"

#include <sys/types.h>

/* Strings point into the command line. */
struct server_options {
    struct rsp_address address; /* unless `fd` is set */
    int fd;                     /* an inherited connection, or -1 */
    bool reverse_connect;
    struct admission admission;

    char **program; /* with its arguments, ending with NULL; or NULL */
    char **wrapper; /* likewise */
    pid_t attach_pid;
    const char *attach_name;
    bool disable_randomization;
    bool startup_with_shell;
    bool escape_arguments; /* false lets the shell expand the command line's arguments */

    bool multi; /* stay up with no process */
    bool once;  /* end with the first client */
    bool read_only;
    bool new_session;
    const char *disabled_packets; /* separated by commas, or NULL; see `options_disable_packet` */

    bool debug;
    const char *debug_file;
    int port_fd;           /* gets the port that was picked, unless -1 */
    const char *port_file; /* likewise, unless NULL */
};

enum options_outcome {
    OPTIONS_SERVE,
    OPTIONS_ANSWERED, /* `message` is the help or the version */
    OPTIONS_REFUSED,  /* `message` is one line that says why */
};

/* Changes `argv`, so that the wrapper's words end with NULL. */
enum options_outcome options_parse(char **argv, struct server_options *options, struct buffer *message);

/* Whether --disable-packet covers `name`: "vCont", "T", "Tthread", "qC", "qfThreadInfo" or any packet's name. */
bool options_disable_packet(const struct server_options *options, const char *name);
