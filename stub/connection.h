/* One client, after admission. */
#pragma once

#include "stub/packets/packet.h"
#include "stub/server.h"
#include "target/debug/launch.h"

enum dialect {
    DIALECT_GDB,
    DIALECT_LLDB,
};

/* What the client has asked for, or said that it understands. */
struct client_features {
    bool is_real_gdb; /* and not some other client that speaks its dialect */
    bool multiprocess;
    bool software_break;
    bool hardware_break;
    bool several_watches; /* multi-wp-addr */
    bool error_text;      /* gdb's error-message+, or lldb's QEnableErrorStrings */
    bool threads_in_stop_reply;
    bool single_argument;  /* vRun carries one string of shell text */
    bool one_initial_stop; /* gdb 13 aborts if `?` in non-stop mode brings it several */
    bool names_no_xml_cpu; /* a gdb whose qSupported has no xmlRegisters */
    bool read_description; /* else it expects the default registers */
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
    uint64_t stopped_thread;         /* of the last stop that it was told of */
    struct launch_settings launch;
    struct request request; /* the one being handled or deferred */
    ARRAY(struct attachment) attachments;
    bool awaits_stop;     /* all-stop mode: it has resumed the target */
    struct stop notified; /* non-stop mode: the stop that it has yet to acknowledge */
    bool is_notified;
    bool ends_sequence; /* the next `vStopped` gets no stop, and any that are left start a new notification */
    bool closing;       /* set it to close once the reply has gone */
    struct link *link;  /* private to connection.c */
};

/* Takes over the descriptors, which may be one and the same, and closes them even on failure. `opening` is what was
 * read from the client already. It gets the command line's target, or an empty one if another client is debugging
 * this machine's processes in that. */
struct connection *connection_open(struct server *server, int input, int output, struct span opening, bool lossy);

/* A zeroed block of `size` bytes on first use, and the same one afterwards; NULL when out of memory. When the
 * connection closes, `release` is called with it, and then it is freed. */
void *connection_state(struct connection *connection, size_t size, void (*release)(void *state));

/* The longest packet that the client should send or ask for. */
size_t connection_packet_size(const struct connection *connection);
bool connection_is_lossy(const struct connection *connection);
bool connection_is_local(const struct connection *connection); /* or at least, it seems to be on this machine */
void connection_stop_acks(struct connection *connection);

/* Makes the loop turn by then, for a continuation that waits for something that nobody watches. */
void connection_wake_at(struct connection *connection, int64_t deadline);

/* For a handler that takes long: keeps gdb from timing out, with a byte that it skips. */
void connection_ask_for_patience(struct connection *connection);

/* Whether the client has sent an interrupt that a deferred request is holding back. */
bool connection_take_interrupt(struct connection *connection);

/* For the loop: handles one request or reports one stop, and gives false if there was none. */
bool connection_advance(struct connection *connection);

/* For the loop: writes what it can. Gives false once the connection is over, and must be closed. */
bool connection_flush(struct connection *connection);
void connection_close(struct connection *connection);

/* For a front: the packet that is being handled, and a way to send one at any time. */
struct buffer *connection_packet(struct connection *connection);
void connection_send(struct connection *connection, const struct buffer *payload);

/* Sends text to the client's console in `O` packets: allowed before the reply to `qRcmd`, or while it awaits a stop. */
void connection_print(struct connection *connection, const char *text, size_t size);
