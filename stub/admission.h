/* Who may connect. Whoever does can run code as the server's user. */
#pragma once

#include "base/buffer.h"

#include <netinet/in.h>

enum {
    ADMISSION_NETWORK_LIMIT = 32,
};

/* Starts zeroed: no other machine may connect, and from this one only our user, the one who ran sudo, and root. */
struct admission {
    bool any_user;
    bool any_machine;
    struct {
        struct in6_addr address; /* IPv4 is held in its mapped form */
        unsigned bits;
    } networks[ADMISSION_NETWORK_LIMIT];
    size_t network_count;
};

/* Adds a list of ADDRESS, ADDRESS/BITS or "any", parted by commas or blanks. Returns what is wrong with it, or NULL. */
const char *admission_allow(struct admission *admission, const char *list);

/* Adds the machines in UNSPOOL_ALLOW, and the ssh client that started us. */
MUST_CHECK bool admission_read_environment(struct admission *admission, struct buffer *error);

/* Judges a connected socket. Appends who the peer is and, if it is refused, why and which option would admit it. */
MUST_CHECK bool admission_judge(const struct admission *admission, int fd, struct buffer *verdict);
