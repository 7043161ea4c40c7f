/* Who may connect. Whoever does can run code as the server's user. */
#pragma once

#include "base/buffer.h"

#include <netinet/in.h>

enum {
    ADMISSION_NETWORK_LIMIT = 32,
};

/* Starts zeroed: every other machine may connect, and from this one only our user, the one who ran sudo, and root. */
struct admission {
    bool any_user;
    struct {
        struct in6_addr address; /* IPv4 is held in its mapped form */
        unsigned bits;
    } networks[ADMISSION_NETWORK_LIMIT];
    size_t network_count;
};

/* Adds ADDRESS or ADDRESS/BITS. Returns what is wrong with it, or NULL. */
const char *admission_allow(struct admission *admission, const char *network);

/* Judges a connected socket. Appends the peer's description to `peer`; returns why it is refused, or NULL. */
const char *admission_refusal(const struct admission *admission, int fd, struct buffer *peer);
