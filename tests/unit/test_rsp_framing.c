#include "base/cleanup.h"
#include "rsp/fields.h"
#include "rsp/link.h"
#include "rsp/signals.h"
#include "rsp/transport.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <string.h>

static struct span text_span(const char *text)
{
    return (struct span){(const uint8_t *)text, strlen(text)};
}

static uint32_t next_random(uint32_t *seed)
{
    return (*seed = *seed * 1664525 + 1013904223) >> 8;
}

TEST(any_payload_survives_framing_in_any_pieces)
{
    static const char awkward[] = "$#*}\0\003+-%0000";
    uint32_t seed = 1;
    struct rsp_framer framer = {.reads_replies = true};
    for (unsigned round = 0; round < 4000; round++) {
        AUTO_BUFFER struct buffer payload = {0}, wire = {0};
        for (uint32_t pieces = next_random(&seed) % 40; pieces; pieces--) {
            uint32_t pick = next_random(&seed);
            for (uint32_t copies = pick & 0x300 ? 1 : next_random(&seed) % 220; copies; copies--)
                buffer_add_char(&payload, (char)(pick & 0x400 ? awkward[pick % sizeof awkward] : (char)pick));
        }
        unsigned flags = round % 8;
        rsp_frame(&wire, buffer_string(&payload), payload.size, flags);
        enum rsp_event event = RSP_NOTHING;
        for (size_t at = 0; at < wire.size;) {
            assert_int_equal(event, RSP_NOTHING);
            size_t wanted = 1 + next_random(&seed) % 50;
            struct span piece = {(uint8_t *)wire.data + at, MIN(wire.size - at, wanted)};
            at += piece.size;
            event = rsp_framer_feed(&framer, &piece);
        }
        assert_int_equal(event, flags & RSP_FRAME_NOTIFICATION ? RSP_NOTIFICATION : RSP_PACKET);
        assert_int_equal(framer.packet.size, payload.size);
        assert_memory_equal(framer.packet.data, buffer_string(&payload), payload.size + 1);
    }
    rsp_framer_free(&framer);
}

TEST(runs_are_spelt_as_the_manual_has_them)
{
    AUTO_BUFFER struct buffer wire = {0};
    rsp_frame(&wire, "0000", 4, RSP_FRAME_RUNS);
    rsp_frame(&wire, "00000000", 8, RSP_FRAME_RUNS);
    assert_string_equal(wire.data, "$0* #7a$0*\"00#dc");
}

TEST(a_long_reply_is_sent_as_runs_too)
{
    static const uint8_t zeros[98 * 10000];
    struct rsp_link link = {0};
    rsp_link_stop_acks(&link);
    rsp_link_send(&link, zeros, sizeof zeros);
    assert_int_equal(link.output.size, strlen("$#00") + 3 * (size_t)10000);
    rsp_link_free(&link);
}

TEST(an_endless_packet_is_refused_and_the_next_is_taken)
{
    static uint8_t filler[1 << 16];
    struct rsp_framer framer = {0};
    struct span input = text_span("$");
    assert_int_equal(rsp_framer_feed(&framer, &input), RSP_NOTHING);
    for (size_t sent = 0; sent < 2 * RSP_PACKET_LIMIT; sent += sizeof filler)
        assert_int_equal(rsp_framer_feed(&framer, &(struct span){filler, sizeof filler}), RSP_NOTHING);
    assert_true(framer.packet.size <= RSP_PACKET_LIMIT);
    input = text_span("#00$?#3f");
    assert_int_equal(rsp_framer_feed(&framer, &input), RSP_TOO_LONG);
    assert_int_equal(rsp_framer_feed(&framer, &input), RSP_PACKET);
    rsp_framer_free(&framer);
}

static void exchange(struct rsp_link *link, const char *input, enum rsp_event event, const char *output)
{
    struct span bytes = text_span(input);
    assert_int_equal(rsp_link_receive(link, &bytes), event);
    assert_string_equal(buffer_string(&link->output), output);
    buffer_truncate(&link->output, 0);
}

TEST(a_lossy_link_refuses_damage_and_repeats_itself)
{
    struct rsp_link link = {.lossy = true};
    exchange(&link, "$?#3e", RSP_DAMAGED, "-");
    exchange(&link, "X0,2:\003-#00", RSP_DAMAGED, "-");
    exchange(&link, "$q$?#3f", RSP_PACKET, "+++");
    rsp_link_send(&link, "O41", 3);
    rsp_link_send(&link, "OK", 2);
    exchange(&link, "", RSP_NOTHING, "$O41#b4");
    exchange(&link, "-", RSP_NOTHING, "$O41#b4");
    exchange(&link, "+", RSP_NOTHING, "$OK#9a");
    link.sent_ms -= 60000;
    assert_true(rsp_link_tick(&link) > 0);
    exchange(&link, "+\003", RSP_INTERRUPT, "$OK#9a");
    assert_int_equal(rsp_link_tick(&link), -1);

    rsp_link_notify(&link, "Stop:N", 6);
    exchange(&link, "", RSP_NOTHING, "%Stop:N#2e");
    link.notified_ms -= 60000;
    assert_true(rsp_link_tick(&link) > 0);
    exchange(&link, "$vStopped#55", RSP_PACKET, "%Stop:N#2e+++");
    assert_int_equal(rsp_link_tick(&link), -1);
    rsp_link_free(&link);
}

TEST(fields_are_scanned_and_failure_sticks)
{
    const char *text = "m1Af,-2;6869:10000000000000000,1";
    struct rsp_scan scan = rsp_scan_make(text, strlen(text));
    rsp_scan_expect(&scan, "m");
    struct rsp_scan field = rsp_scan_field(&scan, ';');
    assert_int_equal(rsp_scan_hex(&field), 0x1af);
    assert_true(rsp_scan_accept(&field, ","));
    assert_int_equal(rsp_scan_signed_hex(&field), -2);
    assert_true(rsp_scan_done(&field));
    AUTO_FREE char *word = rsp_scan_hex_string(&scan);
    assert_string_equal(word, "hi");
    rsp_scan_expect(&scan, ":");
    assert_int_equal(rsp_scan_hex(&scan), 0);
    assert_true(scan.failed);
    assert_false(rsp_scan_accept(&scan, ","));

    AUTO_BUFFER struct buffer out = {0};
    rsp_put_hex(&out, "\x01\x23\x9a\xbc\xde\xf0", 6);
    rsp_put_number(&out, 0x40);
    assert_string_equal(out.data, "01239abcdef040");
}

TEST(signals_map_both_ways)
{
    char name[SIGNAL_NAME_SIZE];
    assert_int_equal(rsp_signal_from_linux(NULL, SIGUSR1), 0x1e);
    assert_int_equal(rsp_signal_from_linux(NULL, SIGCHLD), 0x14);
    assert_string_equal(rsp_signal_name(rsp_signal_from_linux(NULL, 34), name), "SIG34");
    assert_string_equal(rsp_signal_name(10, name), "SIGBUS");
    for (int host = 0; host <= 64; host++)
        if (rsp_signal_from_linux(NULL, host) != RSP_SIGNAL_UNKNOWN)
            assert_int_equal(rsp_signal_to_linux(NULL, rsp_signal_from_linux(NULL, host)), host);
    assert_int_equal(rsp_signal_to_linux(NULL, 29), -1);
}

TEST(addresses_are_parsed)
{
    AUTO_BUFFER struct buffer error = {0};
    struct rsp_address address;
    assert_true(rsp_address_parse("TCP6:[::1]:0x10", &address, &error));
    assert_string_equal(address.host, "::1");
    assert_int_equal(address.port, 16);
    assert_true(rsp_address_parse("unix:a b:1", &address, &error));
    assert_string_equal(address.path, "a b:1");
    assert_true(rsp_address_parse("/dev/serial/by-path/pci-0:1", &address, &error));
    assert_int_equal(address.transport, RSP_SERIAL);
    assert_false(rsp_address_parse("host:65536", &address, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_payload_survives_framing_in_any_pieces),
        cmocka_unit_test(runs_are_spelt_as_the_manual_has_them),
        cmocka_unit_test(a_long_reply_is_sent_as_runs_too),
        cmocka_unit_test(an_endless_packet_is_refused_and_the_next_is_taken),
        cmocka_unit_test(a_lossy_link_refuses_damage_and_repeats_itself),
        cmocka_unit_test(fields_are_scanned_and_failure_sticks),
        cmocka_unit_test(signals_map_both_ways),
        cmocka_unit_test(addresses_are_parsed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
