#include "stub/host/peer.h"

#include "rsp/fields.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum {
    TABLE_TRIES = 3, /* the table is read in pieces, and can skip a row when other sockets close meanwhile */
    COLUMN_LOCAL = 1,
    COLUMN_REMOTE = 2,
    COLUMN_USER = 7,
    COLUMN_INODE = 9,
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
};

static struct peer_endpoint endpoint_of(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return (struct peer_endpoint){address->v6.sin6_addr, ntohs(address->v6.sin6_port)};
    struct peer_endpoint endpoint = {PEER_MAPPED_PREFIX, ntohs(address->v4.sin_port)};
    memcpy(&endpoint.address.s6_addr[12], &address->v4.sin_addr, 4);
    return endpoint;
}

/* The kernel prints an address as one or four words in the host's byte order. */
struct peer_endpoint peer_parse_endpoint(const char *column)
{
    struct rsp_scan scan = rsp_scan_make(column, strlen(column));
    struct rsp_scan words = rsp_scan_field(&scan, ':');
    struct in6_addr address = PEER_MAPPED_PREFIX;
    for (size_t at = rsp_scan_left(&words) == 8 ? 12 : 0; at < sizeof address; at += 4) {
        uint32_t word;
        rsp_scan_hex_bytes(&words, &word, sizeof word);
        word = ntohl(word);
        memcpy(&address.s6_addr[at], &word, sizeof word);
    }
    return (struct peer_endpoint){address, (uint16_t)rsp_scan_hex(&scan)};
}

static bool column_is(const char *column, struct peer_endpoint endpoint)
{
    struct peer_endpoint listed = peer_parse_endpoint(column);
    return listed.port == endpoint.port && IN6_ARE_ADDR_EQUAL(&listed.address, &endpoint.address);
}

static void search_table(const char *path, struct peer_endpoint theirs, struct peer_endpoint ours, struct peer *peer)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return;
    char line[512];
    while (!peer->has_user && fgets(line, sizeof line, table)) {
        char *columns[COLUMN_INODE + 1], *rest;
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            columns[i] = strtok_r(i == 0 ? line : NULL, " \n", &rest);
        if (!columns[COLUMN_INODE] || !column_is(columns[COLUMN_LOCAL], theirs) ||
            !column_is(columns[COLUMN_REMOTE], ours))
            continue;
        struct rsp_scan scan = rsp_scan_make(columns[COLUMN_USER], strlen(columns[COLUMN_USER]));
        peer->user = (uid_t)rsp_scan_decimal(&scan);
        peer->is_local = true;
        /* A socket that its owner has closed has no inode, and is listed as root's. */
        peer->has_user = rsp_scan_done(&scan) && strcmp(columns[COLUMN_INODE], "0") != 0;
    }
    fclose(table);
}

static bool is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) || (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == 127);
}

bool peer_identify(int fd, struct peer *peer)
{
    union socket_address remote = {0}, local = {0};
    if (getpeername(fd, &remote.any, &(socklen_t){sizeof remote}) != 0 ||
        getsockname(fd, &local.any, &(socklen_t){sizeof local}) != 0)
        return false;
    if (local.any.sa_family == AF_UNIX) {
        struct ucred credentials = {0};
        bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials}) == 0;
        *peer = (struct peer){.is_local = true, .has_user = known, .user = credentials.uid};
        return true;
    }
    struct peer_endpoint theirs = endpoint_of(&remote), ours = endpoint_of(&local);
    *peer = (struct peer){.address = theirs.address, .port = theirs.port};
    peer->is_local = is_loopback(&theirs.address) || is_loopback(&ours.address) ||
                     IN6_ARE_ADDR_EQUAL(&theirs.address, &ours.address);
    for (int tries = peer->is_local ? TABLE_TRIES : 1; tries && !peer->has_user; tries--) {
        if (local.any.sa_family == AF_INET)
            search_table("/proc/net/tcp", theirs, ours, peer);
        if (!peer->has_user)
            search_table("/proc/net/tcp6", theirs, ours, peer);
    }
    return true;
}
