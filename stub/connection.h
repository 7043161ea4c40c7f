/* One client, after admission. */
#pragma once

#include "stub/control/launch.h"
#include "stub/packets/packet.h"
#include "stub/server.h"

enum {
    PACKET_SIZE = 0x20000, /* the longest request, which `qSupported` announces */
};

enum dialect {
    DIALECT_GDB,
    DIALECT_LLDB,
};

/* What the client has asked for, or said that it understands. */
struct client_features {
    bool extended;
    bool multiprocess;
    bool software_break;
    bool hardware_break;
    bool error_text; /* gdb's error-message+, or lldb's QEnableErrorStrings */
    bool threads_in_stop_reply;
};

/* -1 stands for all, and 0 for any. */
struct thread_id {
    pid_t pid;
    pid_t tid;
};

/* State that one packet family keeps for a connection, found by the address of its `release`. */
struct attachment {
    void (*release)(void *state);
    void *state;
};

struct connection {
    struct server *server;
    struct connection *next;
    struct target *target; /* never NULL */
    enum dialect dialect;
    struct client_features features;
    struct thread_id general_thread; /* Hg */
    struct thread_id resume_thread;  /* Hc */
    struct launch_settings launch;
    struct request request; /* the one being handled or deferred */
    ARRAY(struct attachment) attachments;
    bool closing;      /* set it to close once the reply has gone */
    struct link *link; /* private to connection.c */
};

/* Takes over the descriptors, which may be one and the same, and closes them even on failure. `opening` is what was
 * read from the client already. It gets the command line's target if no other client has that, and else an empty one.
 */
struct connection *connection_open(struct server *server, int input, int output, struct span opening);

/* A zeroed block of `size` bytes on first use, and the same one afterwards; NULL when out of memory. When the
 * connection closes, `release` is called with it, and then it is freed. */
void *connection_state(struct connection *connection, size_t size, void (*release)(void *state));

/* Frames and sends a packet that is not the reply itself. */
void connection_send(struct connection *connection, const struct buffer *payload);

/* Sends text to the client's console in `O` packets: allowed before the reply to `qRcmd`, or while it awaits a stop. */
void connection_print(struct connection *connection, const char *text, size_t size);
