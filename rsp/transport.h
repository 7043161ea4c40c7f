/* Where a connection runs: TCP, a unix socket, a serial line or standard input and output. Every descriptor is
 * close-on-exec. On failure a function appends one line without a newline to `error`, naming the address and cause. */
#pragma once

#include "base/buffer.h"

enum rsp_transport {
    RSP_TCP,
    RSP_UNIX,
    RSP_SERIAL,
    RSP_STDIO,
};

struct rsp_address {
    enum rsp_transport transport;
    const char *text; /* as it was given */
    const char *path; /* of a socket ("@name" is abstract) or a serial device; points into `text` */
    char host[256];   /* empty for every interface when listening, and for loopback when connecting */
    uint16_t port;
    int family;    /* AF_UNSPEC unless the address said tcp4: or tcp6: */
    unsigned baud; /* 0 leaves a serial line's speed alone; the caller sets it after parsing */
};

/* Takes [tcp:|tcp4:|tcp6:][HOST]:PORT, [IPV6]:PORT, PORT, unix:PATH, a device's path, "-" and "stdio". */
MUST_CHECK bool rsp_address_parse(const char *text, struct rsp_address *address, struct buffer *error);

enum {
    RSP_LISTENER_LIMIT = 4,
};

/* Non-blocking sockets, one for each address that the host's name has, on one port. */
struct rsp_listener {
    int fds[RSP_LISTENER_LIMIT];
    size_t count;
    uint16_t port;         /* the one that was picked, when asked for 0 */
    const char *unix_path; /* removed on closing */
};

/* For RSP_TCP and RSP_UNIX. A unix socket is made private to its owner, and replaces a stale one. */
MUST_CHECK bool rsp_listen(const struct rsp_address *address, struct rsp_listener *listener, struct buffer *error);
void rsp_listener_close(struct rsp_listener *listener);

/* A non-blocking connection from one of a listener's descriptors, or -1 with errno. */
int rsp_accept(int listener_fd);

/* Connects to a socket, or opens a serial line in raw mode. Returns a blocking descriptor, or -1. */
int rsp_connect(const struct rsp_address *address, int timeout_ms, struct buffer *error);
