#include "stub/admission.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "stub/host/peer.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const char separators[] = ", \t\r\n";

/* ADDRESS or ADDRESS/BITS. A link-local address may name its interface, as sshd's do; that part is not compared. */
static const char *add_network(struct admission *admission, char *network)
{
    static const char malformed[] = "not an address, a network such as 192.0.2.0/24, or \"any\"";
    char *text = strsep(&network, "/");
    text[strcspn(text, "%")] = '\0';
    struct in6_addr address = PEER_MAPPED_PREFIX;
    uint64_t width = inet_pton(AF_INET, text, &address.s6_addr[12]) == 1 ? 32 : 128, bits = width;
    if (width == 128 && inet_pton(AF_INET6, text, &address) != 1)
        return malformed;
    if (network && (!text_parse_number(network, 10, &bits) || bits > width))
        return malformed;
    if (admission->network_count == ADMISSION_NETWORK_LIMIT)
        return "too many networks";
    admission->networks[admission->network_count].address = address;
    admission->networks[admission->network_count++].bits = (unsigned)(128 - width + bits);
    return NULL;
}

const char *admission_allow(struct admission *admission, const char *list)
{
    AUTO_FREE char *copy = strdup(list);
    const char *problem = copy ? NULL : "out of memory";
    for (char *rest = copy, *word; !problem && (word = strsep(&rest, separators));) {
        if (strcasecmp(word, "any") == 0)
            admission->any_machine = true;
        else if (*word)
            problem = add_network(admission, word);
    }
    return problem;
}

/* SSH_CONNECTION starts with the client's address, or with a word such as UNKNOWN where sshd has none. */
bool admission_read_environment(struct admission *admission, struct buffer *error)
{
    const char *list = getenv("UNSPOOL_ALLOW"), *ssh = getenv("SSH_CONNECTION");
    const char *problem = list ? admission_allow(admission, list) : NULL;
    if (problem) {
        buffer_printf(error, "UNSPOOL_ALLOW: %s: ", problem);
        text_escape_terminal(error, list);
        return false;
    }
    AUTO_FREE char *client = ssh ? strndup(ssh, strcspn(ssh, " /")) : NULL;
    if (client)
        add_network(admission, client);
    return true;
}

static bool same_prefix(const struct in6_addr *a, const struct in6_addr *b, unsigned bits)
{
    size_t bytes = bits / 8;
    return memcmp(a, b, bytes) == 0 &&
           (bits % 8 == 0 || (a->s6_addr[bytes] ^ b->s6_addr[bytes]) >> (8 - bits % 8) == 0);
}

static bool is_allowed_machine(const struct admission *admission, const struct in6_addr *address)
{
    for (size_t i = 0; i < admission->network_count; i++)
        if (same_prefix(address, &admission->networks[i].address, admission->networks[i].bits) &&
            IN6_IS_ADDR_V4MAPPED(address) == IN6_IS_ADDR_V4MAPPED(&admission->networks[i].address))
            return true;
    return admission->any_machine;
}

/* SUDO_UID counts only for root: anyone else who has it merely inherited it. */
static bool is_trusted_user(uid_t user)
{
    const char *sudo = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    uint64_t sudo_user;
    return user == 0 || user == geteuid() || (sudo && text_parse_number(sudo, 10, &sudo_user) && user == sudo_user);
}

bool admission_judge(const struct admission *admission, int fd, struct buffer *verdict)
{
    struct peer who;
    if (!peer_identify(fd, &who)) {
        buffer_add_string(verdict, "an unknown peer: it has gone");
        return false;
    }
    char text[INET6_ADDRSTRLEN] = "";
    bool v4 = IN6_IS_ADDR_V4MAPPED(&who.address);
    if (who.port && inet_ntop(v4 ? AF_INET : AF_INET6, &who.address.s6_addr[v4 ? 12 : 0], text, sizeof text))
        buffer_printf(verdict, "host %s, port %u", text, who.port);
    else
        buffer_add_string(verdict, "a unix socket");
    if (who.is_local ? admission->any_user || (who.has_user && is_trusted_user(who.user))
                     : is_allowed_machine(admission, &who.address))
        return true;
    if (!who.is_local)
        buffer_printf(verdict, ": it is another machine; --allow %s admits it", text);
    else if (who.has_user)
        buffer_printf(verdict, ", user %u: it is another user; --allow-any-user admits it", (unsigned)who.user);
    else
        buffer_add_string(verdict, ": its user cannot be told; --allow-any-user admits it");
    return false;
}
