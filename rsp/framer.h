/* Packets to and from the bytes on the wire: checksums, escapes and runs. It does no I/O and sends no acknowledgement.
 * Every payload is escaped, and unescaped, as a whole, so the layers above see plain bytes. */
#pragma once

#include "base/buffer.h"

enum {
    RSP_PACKET_LIMIT = 4 << 20, /* the longest payload that is taken, escaped or expanded */
};

enum rsp_event {
    RSP_NOTHING, /* the input is used up */
    RSP_PACKET,
    RSP_NOTIFICATION,
    RSP_ACK,
    RSP_NAK,
    RSP_INTERRUPT,
    RSP_DAMAGED,  /* a wrong checksum, a broken escape or run, or the end of a packet whose start was lost */
    RSP_TOO_LONG, /* a whole packet that was over the limit, or for which there was no memory */
};

/* Starts zeroed. */
struct rsp_framer {
    bool reads_replies;    /* a client's framer: it expands runs and takes notifications, which requests never have */
    bool ignore_checksums; /* without acknowledgements, peers may send any */
    struct buffer packet;  /* the payload, NUL-terminated, after RSP_PACKET or RSP_NOTIFICATION until the next call */

    enum {
        RSP_BETWEEN_PACKETS,
        RSP_IN_NOISE,
        RSP_IN_PAYLOAD,
        RSP_IN_CHECKSUM_HIGH,
        RSP_IN_CHECKSUM_LOW,
    } state;
    bool is_notification;
    bool lost_start;
    bool overflowed;
    char checksum_high;
};

/* Takes bytes from the front of `input` up to the next event. */
enum rsp_event rsp_framer_feed(struct rsp_framer *framer, struct span *input);

/* Tells the framer that the line has gone quiet, so that noise is over and the next byte is meant. */
void rsp_framer_settle(struct rsp_framer *framer);
void rsp_framer_free(struct rsp_framer *framer);

enum rsp_frame_flag {
    RSP_FRAME_NOTIFICATION = 1 << 0,
    RSP_FRAME_RUNS = 1 << 1,       /* run-length coding, for replies only */
    RSP_FRAME_ESCAPE_NUL = 1 << 2, /* a dropped NUL would leave the checksum as it was */
};

/* Appends one whole packet. */
void rsp_frame(struct buffer *out, const void *payload, size_t size, unsigned flags);
