#include "rsp/link.h"

#include "base/clock.h"

#include <string.h>

enum {
    SOUND_PACKET_SIZE = 1 << 20,
    LOSSY_PACKET_SIZE = 2048,
    /* Longer than gdb's two seconds: where gdb can time out, it asks by itself, and two remedies make a duplicate. */
    ACK_WAIT_MS = 3000,
    SLOWEST_BYTE_MS = 1, /* 9600 baud */
    QUIET_MS = 500,
    RETRANSMISSION_LIMIT = 8,
};

static size_t first_frame_size(const struct rsp_link *link)
{
    const struct buffer *frames = &link->unacknowledged;
    const char *end = frames->size && !frames->failed ? memchr(frames->data, '#', frames->size) : NULL;
    return end ? (size_t)(end - frames->data) + 3 : 0;
}

static void transmit_first(struct rsp_link *link)
{
    size_t size = first_frame_size(link);
    if (size)
        buffer_add(&link->output, link->unacknowledged.data, size);
    link->output.failed |= link->unacknowledged.failed;
    link->sent_ms = clock_ms();
}

static void advance(struct rsp_link *link)
{
    size_t size = first_frame_size(link);
    if (size == 0)
        return;
    buffer_consume(&link->unacknowledged, size);
    link->retransmissions = 0;
    transmit_first(link);
}

/* Packets carry no sequence number, so a client that misses the '+' repeats its request, and a step would be taken
 * twice. On a lossy line the '+' is therefore sent three times; clients skip the spare ones. */
static void acknowledge(struct rsp_link *link)
{
    buffer_truncate(&link->unacknowledged, 0);
    link->retransmissions = 0;
    const char *request = buffer_string(&link->framer.packet);
    if (strcmp(request, "vStopped") == 0 || strcmp(request, "?") == 0 || strcmp(request, "QNonStop:0") == 0)
        buffer_truncate(&link->notification, 0);
    if (!link->no_acks)
        buffer_add_string(&link->output, link->lossy ? "+++" : "+");
}

enum rsp_event rsp_link_receive(struct rsp_link *link, struct span *input)
{
    if (input->size && (link->lossy || link->framer.state == RSP_IN_NOISE)) {
        int64_t now = clock_ms();
        if (now - link->heard_ms > QUIET_MS && link->framer.state != RSP_IN_PAYLOAD)
            rsp_framer_settle(&link->framer);
        link->heard_ms = now;
    }
    for (;;) {
        enum rsp_event event = rsp_framer_feed(&link->framer, input);
        if (event == RSP_ACK)
            advance(link);
        else if (event == RSP_NAK)
            transmit_first(link);
        else if (event == RSP_PACKET || event == RSP_TOO_LONG)
            acknowledge(link);
        else if (event == RSP_DAMAGED && !link->no_acks)
            buffer_add_char(&link->output, '-');
        if (event != RSP_ACK && event != RSP_NAK)
            return event;
    }
}

/* Runs pay even on a fast line: from a pipe, gdb makes a system call for each byte that it reads. */
static unsigned frame_flags(const struct rsp_link *link)
{
    return link->lossy ? RSP_FRAME_RUNS | RSP_FRAME_ESCAPE_NUL : RSP_FRAME_RUNS;
}

void rsp_link_send(struct rsp_link *link, const void *payload, size_t size)
{
    if (link->no_acks) {
        rsp_frame(&link->output, payload, size, frame_flags(link));
        return;
    }
    if (!link->lossy)
        buffer_truncate(&link->unacknowledged, 0);
    bool idle = link->unacknowledged.size == 0;
    rsp_frame(&link->unacknowledged, payload, size, frame_flags(link));
    if (idle)
        transmit_first(link);
}

void rsp_link_notify(struct rsp_link *link, const void *payload, size_t size)
{
    size_t start = link->output.size;
    rsp_frame(&link->output, payload, size, frame_flags(link) | RSP_FRAME_NOTIFICATION);
    buffer_truncate(&link->notification, 0);
    if (link->lossy && !link->output.failed) {
        buffer_add(&link->notification, link->output.data + start, link->output.size - start);
        link->notified_ms = clock_ms();
    }
}

void rsp_link_stop_acks(struct rsp_link *link)
{
    link->no_acks = link->framer.ignore_checksums = true;
}

/* Nothing acknowledges a notification but the request that it calls for. Until then, a client ignores repeats. */
static int repeat_notification(struct rsp_link *link)
{
    if (link->notification.size == 0)
        return -1;
    int64_t waited = clock_ms() - link->notified_ms;
    if (waited < ACK_WAIT_MS)
        return (int)(ACK_WAIT_MS - waited);
    if (link->output.size == 0)
        buffer_add(&link->output, link->notification.data, link->notification.size);
    link->notified_ms += waited;
    return ACK_WAIT_MS;
}

static int repeat_reply(struct rsp_link *link)
{
    size_t size = link->lossy ? first_frame_size(link) : 0;
    if (size == 0)
        return -1;
    int64_t wait = ACK_WAIT_MS + (int64_t)size * SLOWEST_BYTE_MS, waited = clock_ms() - link->sent_ms;
    if (waited < wait)
        return (int)(wait - waited);
    if (link->retransmissions++ < RETRANSMISSION_LIMIT)
        transmit_first(link);
    else
        advance(link);
    return (int)wait;
}

int rsp_link_tick(struct rsp_link *link)
{
    int reply = repeat_reply(link);
    return reply >= 0 ? reply : repeat_notification(link);
}

size_t rsp_link_packet_size(const struct rsp_link *link)
{
    return link->lossy ? LOSSY_PACKET_SIZE : SOUND_PACKET_SIZE;
}

void rsp_link_free(struct rsp_link *link)
{
    rsp_framer_free(&link->framer);
    buffer_free(&link->output);
    buffer_free(&link->unacknowledged);
    buffer_free(&link->notification);
}
