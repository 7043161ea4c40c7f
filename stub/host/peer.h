/* Who is at the other end of a socket. */
#pragma once

#include "base/common.h"

#include <netinet/in.h>
#include <sys/types.h>

#define PEER_MAPPED_PREFIX ((struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}})

struct peer {
    struct in6_addr address; /* IPv4 is held in its mapped form */
    uint16_t port;           /* 0 on a unix socket */
    bool is_local;           /* on this machine, by whichever of its addresses */
    bool has_user;
    uid_t user;
};

MUST_CHECK bool peer_identify(int fd, struct peer *peer);

struct peer_endpoint {
    struct in6_addr address;
    uint16_t port;
};

/* Reads an ADDRESS:PORT column of the kernel's socket tables. */
struct peer_endpoint peer_parse_endpoint(const char *column);
