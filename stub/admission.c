#include "stub/admission.h"

#include "base/text.h"
#include "stub/host/peer.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *admission_allow(struct admission *admission, const char *network)
{
    static const char malformed[] = "not a network such as 192.0.2.0/24";
    char text[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(network, "/");
    if (length >= sizeof text)
        return malformed;
    memcpy(text, network, length);
    struct in6_addr address = PEER_MAPPED_PREFIX;
    uint64_t width = inet_pton(AF_INET, text, &address.s6_addr[12]) == 1 ? 32 : 128, bits = width;
    if (width == 128 && inet_pton(AF_INET6, text, &address) != 1)
        return malformed;
    if (network[length] && (!text_parse_number(network + length + 1, 10, &bits) || bits > width))
        return malformed;
    if (admission->network_count == ADMISSION_NETWORK_LIMIT)
        return "too many networks";
    admission->networks[admission->network_count].address = address;
    admission->networks[admission->network_count++].bits = (unsigned)(128 - width + bits);
    return NULL;
}

static bool same_prefix(const struct in6_addr *a, const struct in6_addr *b, unsigned bits)
{
    size_t bytes = bits / 8;
    return memcmp(a, b, bytes) == 0 &&
           (bits % 8 == 0 || (a->s6_addr[bytes] ^ b->s6_addr[bytes]) >> (8 - bits % 8) == 0);
}

static const char *judge_network(const struct admission *admission, const struct in6_addr *address)
{
    for (size_t i = 0; i < admission->network_count; i++)
        if (same_prefix(address, &admission->networks[i].address, admission->networks[i].bits) &&
            IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&admission->networks[i].address))
            return NULL;
    return admission->network_count ? "it is outside every --allow network" : NULL;
}

/* SUDO_UID counts only for root: anyone else who has it merely inherited it. */
static bool is_trusted_user(uid_t user)
{
    const char *sudo = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    uint64_t sudo_user;
    return user == 0 || user == geteuid() || (sudo && text_parse_number(sudo, 10, &sudo_user) && user == sudo_user);
}

const char *admission_refusal(const struct admission *admission, int fd, struct buffer *peer)
{
    struct peer who;
    if (!peer_identify(fd, &who)) {
        buffer_add_string(peer, "an unknown peer");
        return "it has gone";
    }
    char text[INET6_ADDRSTRLEN];
    bool v4 = IN6_IS_ADDR_V4MAPPED(&who.address);
    if (who.port && inet_ntop(v4 ? AF_INET : AF_INET6, &who.address.s6_addr[v4 ? 12 : 0], text, sizeof text))
        buffer_printf(peer, "host %s, port %u", text, who.port);
    else
        buffer_add_string(peer, "a unix socket");
    if (!who.is_local)
        return judge_network(admission, &who.address);
    if (admission->any_user || (who.has_user && is_trusted_user(who.user)))
        return NULL;
    if (!who.has_user)
        return "its user cannot be told; --allow-any-user admits it";
    buffer_printf(peer, ", user %u", (unsigned)who.user);
    return "it is another user; --allow-any-user admits it";
}
