/* The asking side of a connection: one request at a time, with acknowledgements, retransmission and a time limit. */
#pragma once

#include "base/status.h"
#include "rsp/fields.h"
#include "rsp/framer.h"

#include <sys/types.h>

struct rsp_client {
    int timeout_ms; /* how long the stub may stay silent; set before opening */
    /* Takes what the stub or its program prints. May be NULL. */
    void (*console)(void *context, const char *text);
    void *context;

    struct buffer error;    /* why the connection was lost; every later request fails at once */
    struct buffer features; /* the reply to qSupported, between semicolons */
    size_t packet_size;     /* the longest payload that the stub takes, and so presumably can send */
    bool announced_stop;    /* the stub reported a stop unasked, as QEMU does when connecting halts a running guest */
    const char *excess;     /* after STATUS_OVER_BUDGET: a phrase that names the limit */
    char farewell[24];      /* the request that `rsp_client_take_leave` sends; the owner sets it */

    /* The rest is private. */
    int fd;
    uint64_t round_trips;
    pid_t command; /* that carries the connection, or 0 */
    bool is_serial;
    bool acknowledges;
    bool peer_acknowledges;
    bool has_taken_forwarded; /* the stub has acknowledged it */
    struct rsp_framer framer;
    struct buffer request; /* framed */
    struct buffer reply;
    struct span unread;
    uint8_t input[16384];
};

/* Connects to what `rsp_address_parse` takes, or to "| COMMAND", and agrees on features. On failure `error` names the
 * cause. Close the client either way. */
MUST_CHECK bool rsp_client_open(struct rsp_client *client, const char *address, unsigned baud);
void rsp_client_close(struct rsp_client *client);

static inline bool rsp_client_is_lost(const struct rsp_client *client)
{
    return client->error.size > 0 || client->error.failed;
}

/* Ends the conversation for a reason, unless it has one already. Returns false. */
PRINTF_LIKE(2) bool rsp_client_fail(struct rsp_client *client, const char *format, ...);

/* Sends `farewell` whatever state the conversation is in, and gives the stub a moment to take it. Nothing more can be
 * asked afterwards. It is async-signal-safe. */
void rsp_client_take_leave(const struct rsp_client *client);

static inline enum status rsp_client_exceed(struct rsp_client *client, const char *excess)
{
    client->excess = excess;
    return STATUS_OVER_BUDGET;
}

/* Whether qSupported's reply has `feature` with a plus. */
bool rsp_client_offers(const struct rsp_client *client, const char *feature);

/* Sends a request. The reply lives until the next one. STATUS_UNSUPPORTED for an empty reply, STATUS_UNREADABLE for an
 * error reply, and STATUS_SYSTEM once the connection is lost. */
PRINTF_LIKE(3) enum status rsp_client_ask(struct rsp_client *client, struct rsp_scan *reply, const char *format, ...);

/* As `rsp_client_ask`, for a request whose reply is a stop or an exit. */
PRINTF_LIKE(3)
enum status rsp_client_ask_stop(struct rsp_client *client, struct rsp_scan *reply, const char *format, ...);

/* Sends a request that lets the target run, or the byte that interrupts it. */
MUST_CHECK bool rsp_client_resume(struct rsp_client *client, const char *request);
MUST_CHECK bool rsp_client_interrupt(struct rsp_client *client);

/* For a relay: sends any packet, and takes the next of any kind without waiting. STATUS_ABSENT if none has come. */
MUST_CHECK bool rsp_client_forward(struct rsp_client *client, const struct buffer *packet);
MUST_CHECK enum status rsp_client_receive(struct rsp_client *client, struct rsp_scan *packet);

/* Waits for a running target's stop reply. STATUS_ABSENT after `timeout_ms` (-1: never) or a signal handler. */
MUST_CHECK enum status rsp_client_await_stop(struct rsp_client *client, int timeout_ms, struct rsp_scan *reply);
