/* A stub's end of the protocol: acknowledgements and retransmission over the framer. It does no I/O: its owner feeds
 * it what was read, and writes out and consumes `output`. */
#pragma once

#include "rsp/framer.h"

/* Starts zeroed. */
struct rsp_link {
    bool lossy;               /* a serial line: never offer or accept QStartNoAckMode on it */
    struct rsp_framer framer; /* `framer.packet` holds the request after RSP_PACKET */
    struct buffer output;     /* bytes for the wire; if `output.failed`, the connection is beyond repair */

    bool no_acks;
    struct buffer unacknowledged; /* whole frames, of which the first is on the wire; on a sound line, only the last */
    unsigned retransmissions;
    struct buffer notification; /* on a lossy line, the frame of one that the client has yet to take up */
    int64_t notified_ms;
    int64_t sent_ms;
    int64_t heard_ms;
};

/* Takes bytes from the front of `input` up to the next RSP_PACKET, RSP_INTERRUPT, RSP_TOO_LONG (acknowledged, and owed
 * an error reply), RSP_DAMAGED (already refused) or RSP_NOTHING. */
enum rsp_event rsp_link_receive(struct rsp_link *link, struct span *input);

void rsp_link_send(struct rsp_link *link, const void *payload, size_t size);

/* `payload` starts with the notification's name, as in "Stop:T05". */
void rsp_link_notify(struct rsp_link *link, const void *payload, size_t size);

/* Call while handling QStartNoAckMode, before or after sending its "OK". */
void rsp_link_stop_acks(struct rsp_link *link);

/* Retransmits what is overdue, and returns the milliseconds until it should next be called, or -1 for never. */
int rsp_link_tick(struct rsp_link *link);

/* The PacketSize to offer: small on a lossy line, where a client gives up after three damaged tries. */
size_t rsp_link_packet_size(const struct rsp_link *link);
void rsp_link_free(struct rsp_link *link);
