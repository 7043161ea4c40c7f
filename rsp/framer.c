#include "rsp/framer.h"

#include "base/cleanup.h"
#include "rsp/fields.h"

#include <string.h>

enum {
    ESCAPE = '}',
    ESCAPE_FLIP = 0x20,
    RUN_BIAS = 29, /* a run's count of extra copies is sent as this much more */
    RUN_SHORTEST = 3,
    RUN_LONGEST = '~' - RUN_BIAS,
    INTERRUPT = 0x03,
};

/* It is passed by pointer, since 32-bit PowerPC has no ABI for a vector. */
typedef uint8_t block __attribute__((vector_size(16), aligned(1), may_alias));

static uint8_t checksum(const void *bytes, size_t size)
{
    const uint8_t *in = bytes;
    block sums = {0}, next;
    size_t i = 0;
    for (; i + sizeof next <= size; i += sizeof next) {
        memcpy(&next, in + i, sizeof next);
        sums += next;
    }
    unsigned sum = 0;
    for (; i < size; i++)
        sum += in[i];
    for (size_t lane = 0; lane < sizeof sums; lane++)
        sum += sums[lane];
    return (uint8_t)sum;
}

static inline bool is_reserved(uint8_t byte)
{
    return byte == '$' || byte == '#' || byte == '*' || byte == ESCAPE;
}

static inline const block *block_at(const uint8_t *in)
{
    return (const block *)in;
}

/* The index of the first lane in memory order that is not zero, or the number of lanes. */
static inline size_t first_marked(const block *marks)
{
    uint64_t halves[2];
    memcpy(halves, marks, sizeof halves);
    if (!(halves[0] | halves[1]))
        return sizeof *marks;
    uint64_t word = halves[0] ? halves[0] : halves[1];
    int bit = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_clzll(word) : __builtin_ctzll(word);
    return (halves[0] ? 0 : sizeof word) + (size_t)bit / 8;
}

/* How many bytes of a block go out as they are. It looks at RUN_SHORTEST more bytes. */
static inline size_t plain_length(const uint8_t *in, unsigned flags)
{
    block next = *block_at(in);
    block marks = (block)((next == '$') | (next == '#') | (next == '*') | (next == (uint8_t)ESCAPE));
    if (flags & RSP_FRAME_ESCAPE_NUL)
        marks |= (block)(next == 0);
    if (flags & RSP_FRAME_RUNS)
        marks |= (block)((next == *block_at(in + 1)) & (next == *block_at(in + 2)) & (next == *block_at(in + 3)));
    return first_marked(&marks);
}

/* How many extra copies of in[0] to send as a run: never a count that would be spelt as a reserved byte. */
static size_t run_length(const uint8_t *in, size_t size)
{
    size_t limit = MIN(size - 1, (size_t)RUN_LONGEST), copies = 0;
    for (size_t same = sizeof(block); same == sizeof(block) && copies + sizeof(block) <= limit; copies += same) {
        block marks = (block)(*block_at(in + 1 + copies) != in[0]);
        same = first_marked(&marks);
    }
    while (copies < limit && in[copies + 1] == in[0])
        copies++;
    while (is_reserved((uint8_t)(copies + RUN_BIAS)))
        copies--;
    return copies >= RUN_SHORTEST ? copies : 0;
}

/* `out` has room for twice `size`. Bulk data is passed a block at a time. */
static uint8_t *encode(uint8_t *out, const uint8_t *in, size_t size, unsigned flags)
{
    for (size_t i = 0; i < size;) {
        if (size - i >= sizeof(block) + RUN_SHORTEST) {
            size_t plain = plain_length(in + i, flags);
            memcpy(out, in + i, sizeof(block));
            out += plain;
            i += plain;
            if (plain == sizeof(block))
                continue;
        }
        if (is_reserved(in[i]) || (in[i] == 0 && (flags & RSP_FRAME_ESCAPE_NUL))) {
            *out++ = ESCAPE;
            *out++ = in[i++] ^ ESCAPE_FLIP;
            continue;
        }
        size_t copies = flags & RSP_FRAME_RUNS ? run_length(in + i, size - i) : 0;
        *out++ = in[i];
        if (copies) {
            *out++ = '*';
            *out++ = (uint8_t)(copies + RUN_BIAS);
        }
        i += 1 + copies;
    }
    return out;
}

void rsp_frame(struct buffer *out, const void *payload, size_t size, unsigned flags)
{
    uint8_t *start = (uint8_t *)buffer_extend(out, 1 + 2 * size);
    if (!start)
        return;
    *start++ = flags & RSP_FRAME_NOTIFICATION ? '%' : '$';
    uint8_t *end = encode(start, payload, size, flags);
    uint8_t sum = checksum(start, (size_t)(end - start));
    buffer_truncate(out, (size_t)((char *)end - out->data));
    buffer_add_char(out, '#');
    rsp_put_hex(out, &sum, 1);
}

/* A run repeats the byte before it on the wire, so runs are expanded before escapes are undone. */
static enum rsp_event expand_runs(struct buffer *packet)
{
    const char *in = packet->data, *end = in + packet->size;
    AUTO_BUFFER struct buffer expanded = {0};
    for (const char *star; (star = memchr(in, '*', (size_t)(end - in))); in = star + 2) {
        buffer_add(&expanded, in, (size_t)(star - in));
        if (expanded.failed || expanded.size > RSP_PACKET_LIMIT)
            return RSP_TOO_LONG;
        if (expanded.size == 0 || star + 1 == end || (uint8_t)star[1] < RUN_BIAS)
            return RSP_DAMAGED;
        size_t copies = (uint8_t)star[1] - (size_t)RUN_BIAS;
        char *run = buffer_extend(&expanded, copies);
        if (run)
            memset(run, run[-1], copies);
    }
    if (in == packet->data)
        return RSP_PACKET;
    buffer_add(&expanded, in, (size_t)(end - in));
    if (expanded.failed)
        return RSP_TOO_LONG;
    buffer_free(packet);
    *packet = TAKE(expanded, (struct buffer){0});
    return RSP_PACKET;
}

/* Some builds of lldb leave the brace that closes a JSON request as it is. */
static bool undo_escapes(struct buffer *packet)
{
    char *in = packet->data, *out = in, *end = in + packet->size;
    for (char *escape; (escape = memchr(in, ESCAPE, (size_t)(end - in))); in = escape + 2) {
        if (escape + 1 == end && packet->data[0] == 'j')
            break;
        if (escape + 1 == end)
            return false;
        memmove(out, in, (size_t)(escape - in));
        out += escape - in;
        *out++ = (char)(escape[1] ^ ESCAPE_FLIP);
    }
    if (out != in) {
        memmove(out, in, (size_t)(end - in));
        buffer_truncate(packet, (size_t)(out + (end - in) - packet->data));
    }
    return true;
}

static enum rsp_event finish_packet(struct rsp_framer *framer, char checksum_low)
{
    struct buffer *packet = &framer->packet;
    framer->state = RSP_BETWEEN_PACKETS;
    if (framer->lost_start)
        return RSP_DAMAGED;
    if (framer->overflowed || !buffer_extend(packet, 0))
        return RSP_TOO_LONG;
    int high = rsp_hex_digit(framer->checksum_high), low = rsp_hex_digit(checksum_low);
    if (!framer->ignore_checksums && ((high | low) < 0 || high * 16 + low != checksum(packet->data, packet->size)))
        return framer->is_notification ? RSP_NOTHING : RSP_DAMAGED;
    enum rsp_event event = framer->reads_replies ? expand_runs(packet) : RSP_PACKET;
    if (event != RSP_PACKET)
        return event;
    if (!undo_escapes(packet))
        return RSP_DAMAGED;
    return framer->is_notification ? RSP_NOTIFICATION : RSP_PACKET;
}

static void start_packet(struct rsp_framer *framer, bool is_notification)
{
    buffer_truncate(&framer->packet, 0);
    framer->state = RSP_IN_PAYLOAD;
    framer->is_notification = is_notification;
    framer->lost_start = framer->overflowed = false;
}

/* Takes payload up to the next '#' or '$'. */
static void take_payload(struct rsp_framer *framer, struct span *input)
{
    const uint8_t *start = memchr(input->data, '$', input->size);
    size_t size = start ? (size_t)(start - input->data) : input->size;
    const uint8_t *end = memchr(input->data, '#', size);
    if (end)
        size = (size_t)(end - input->data);
    if (size > RSP_PACKET_LIMIT - framer->packet.size)
        framer->overflowed = true;
    if (!framer->overflowed)
        buffer_add(&framer->packet, input->data, size);
    input->data += size;
    input->size -= size;
}

/* After noise, which may be a packet that lost its '$', a control byte is only more noise. */
static enum rsp_event take_outside(struct rsp_framer *framer, uint8_t byte)
{
    bool meant = framer->state == RSP_BETWEEN_PACKETS;
    if (byte == '%' && framer->reads_replies && meant) {
        start_packet(framer, true);
    } else if (byte == '#') {
        framer->lost_start = true;
        framer->state = RSP_IN_CHECKSUM_HIGH;
    } else if (meant && (byte == '+' || byte == '-' || byte == INTERRUPT)) {
        return byte == '+' ? RSP_ACK : byte == '-' ? RSP_NAK : RSP_INTERRUPT;
    } else if (byte != '\r' && byte != '\n') {
        framer->state = RSP_IN_NOISE;
    }
    return RSP_NOTHING;
}

static enum rsp_event take_byte(struct rsp_framer *framer, uint8_t byte)
{
    if (byte == '$') {
        start_packet(framer, false);
    } else if (framer->state == RSP_IN_PAYLOAD) {
        framer->state = RSP_IN_CHECKSUM_HIGH;
    } else if (framer->state == RSP_IN_CHECKSUM_HIGH) {
        framer->checksum_high = (char)byte;
        framer->state = RSP_IN_CHECKSUM_LOW;
    } else {
        return framer->state == RSP_IN_CHECKSUM_LOW ? finish_packet(framer, (char)byte) : take_outside(framer, byte);
    }
    return RSP_NOTHING;
}

enum rsp_event rsp_framer_feed(struct rsp_framer *framer, struct span *input)
{
    enum rsp_event event = RSP_NOTHING;
    while (event == RSP_NOTHING && input->size) {
        if (framer->state == RSP_IN_PAYLOAD)
            take_payload(framer, input);
        if (input->size) {
            input->size--;
            event = take_byte(framer, *input->data++);
        }
    }
    return event;
}

void rsp_framer_settle(struct rsp_framer *framer)
{
    framer->state = RSP_BETWEEN_PACKETS;
}

void rsp_framer_free(struct rsp_framer *framer)
{
    buffer_free(&framer->packet);
}
