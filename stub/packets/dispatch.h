/* Finding a packet's handler, and checking what it needs. */
#pragma once

#include "stub/connection.h"

/* `packet` must stay as it is until the request has been answered. */
void dispatch_packet(struct request *request, char *packet, size_t size);
void dispatch_continue(struct request *request);

static inline bool request_is_disabled(const struct request *request, enum disabled_packet packet)
{
    return request->connection->server->options.disabled_packets & packet;
}

/* Whether this client may use the packet at all. */
bool dispatch_offers(const struct connection *connection, const struct packet *packet);
