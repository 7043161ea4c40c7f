/* The bytes of a connection: through a stub's link, through a client's framer, and as a payload that must survive. */
#include "tests/fuzz/fuzz.h"

#include "rsp/link.h"

#include <string.h>

/* Echoes each request, so that whatever the link writes must itself be well formed. */
static void serve(struct span input, bool lossy)
{
    struct rsp_link link = {.lossy = lossy};
    for (enum rsp_event event;
         link.output.size < 1 << 20 && (event = rsp_link_receive(&link, &input)) != RSP_NOTHING;) {
        if (event != RSP_PACKET)
            continue;
        if (link.framer.packet.data[0] == 'Q')
            rsp_link_stop_acks(&link);
        rsp_link_send(&link, link.framer.packet.data, link.framer.packet.size);
        rsp_link_tick(&link);
    }
    struct rsp_framer client = {.reads_replies = true};
    for (struct span output = {(uint8_t *)link.output.data, link.output.size}; output.size;)
        FUZZ_REQUIRE(rsp_framer_feed(&client, &output) != RSP_DAMAGED);
    rsp_framer_free(&client);
    rsp_link_free(&link);
}

static void round_trip(struct span payload, unsigned flags)
{
    AUTO_BUFFER struct buffer wire = {0};
    rsp_frame(&wire, payload.data, payload.size, flags);
    struct rsp_framer framer = {.reads_replies = true};
    FUZZ_REQUIRE(rsp_framer_feed(&framer, &(struct span){(uint8_t *)wire.data, wire.size}) == RSP_PACKET);
    FUZZ_REQUIRE(framer.packet.size == payload.size && memcmp(framer.packet.data, payload.data, payload.size) == 0);
    rsp_framer_free(&framer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {data, size};
    serve(input, size & 1);
    round_trip(input, size & (RSP_FRAME_RUNS | RSP_FRAME_ESCAPE_NUL));
    struct rsp_framer client = {.reads_replies = true, .ignore_checksums = true};
    while (input.size)
        rsp_framer_feed(&client, &input);
    rsp_framer_free(&client);
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("+$?#3f-+\003$Q#51+$X0,2:}]}\003#00");
    FUZZ_SEED_TEXT("$0* #7a%Stop:T05#99$0*\"00#dcnoise#00$unfinished");
}
