/* The least of the remote protocol, for a trusted peer on this machine. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

struct wire {
    FILE *in;
    FILE *out;
    bool acknowledges;
    struct buffer packet;
};

/* Takes a connected socket. */
struct wire wire_open(int socket);
void wire_close(struct wire *wire);
void wire_send(struct wire *wire, const char *packet);

/* The next packet, valid until the one after; NULL once the peer has gone. */
const char *wire_receive(struct wire *wire);
