/* Waiting for clients. A peer becomes a connection only once it has passed admission and has opened with a well-formed
 * packet; until then it uses up nothing, and holds nobody back. */
#pragma once

#include "rsp/transport.h"
#include "stub/admission.h"
#include "stub/server.h"

enum {
    STRANGER_LIMIT = 64, /* peers that have yet to speak; one more displaces the oldest */
    STRANGER_SILENCE_MS = 10000,
    OPENING_LIMIT = 4096, /* bytes up to the end of the first packet */
    CLIENT_LIMIT = 64,
};

struct stranger {
    struct watch watch; /* its `fd` is -1 in a free slot */
    struct buffer name;
    struct buffer opening;
};

struct listener {
    struct server *server;
    struct admission admission; /* with what the environment adds */
    struct rsp_listener sockets;
    struct watch watches[RSP_LISTENER_LIMIT];
    struct stranger strangers[STRANGER_LIMIT];
};

/* False after logging why. The listener must stay where it is until it is closed, which is safe either way. */
MUST_CHECK bool listener_open(struct listener *listener, struct server *server, const struct rsp_address *address,
                              const struct admission *admission);
void listener_close(struct listener *listener);
