/* Whole conversations with the server's loop, over a target with no ptrace behind it. */
#include "tests/unit/unit.h"

#include "rsp/framer.h"
#include "stub/connection.h"
#include "tests/unit/memory_target.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const char gdb_opening[] = "qSupported:multiprocess+;swbreak+;error-message+;vContSupported+";

static struct {
    struct server server;
    struct target *target;
    struct connection *connection;
    struct rsp_framer framer;
    int socket;
    struct buffer received;
} session;

static const char *next_reply(void)
{
    while (connection_advance(session.connection))
        continue;
    connection_flush(session.connection);
    char part[4096];
    for (ssize_t size; (size = recv(session.socket, part, sizeof part, MSG_DONTWAIT)) > 0;)
        buffer_add(&session.received, part, (size_t)size);
    struct span input = buffer_span(&session.received);
    assert_int_equal(rsp_framer_feed(&session.framer, &input), RSP_ACK);
    assert_int_equal(rsp_framer_feed(&session.framer, &input), RSP_PACKET);
    buffer_consume(&session.received, session.received.size - input.size);
    return buffer_string(&session.framer.packet);
}

static const char *ask(const char *packet)
{
    AUTO_BUFFER struct buffer wire = {0};
    buffer_add_char(&wire, '+');
    rsp_frame(&wire, packet, strlen(packet), 0);
    assert_int_equal(write(session.socket, wire.data, wire.size), wire.size);
    for (size_t i = 0; i < session.server.watches.count; i++)
        if (session.server.watches.items[i]->context == session.connection->link)
            session.server.watches.items[i]->ready(session.server.watches.items[i], POLLIN);
    return next_reply();
}

static const char *begin(const char *cpu, bool is_frozen, const char *opening)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    session.socket = ends[0];
    session.framer.reads_replies = true;
    session.target = memory_target_create(arch_by_name(cpu), is_frozen);
    assert_true(server_init(&session.server, &(struct server_options){0}, session.target));
    session.connection = connection_open(&session.server, ends[1], ends[1], (struct span){0}, false);
    return ask(opening);
}

static int end(__attribute__((unused)) void **state)
{
    server_finish(&session.server);
    target_destroy(session.target);
    rsp_framer_free(&session.framer);
    buffer_free(&session.received);
    close(session.socket);
    memset(&session, 0, sizeof session);
    return 0;
}

#define assert_reply(packet, reply) assert_string_equal(ask(packet), reply)
#define assert_holds(text, part) assert_non_null(strstr(text, part))

TEST(memory_is_written_read_searched_and_summed)
{
    begin("x86_64", false, gdb_opening);
    assert_reply("M10010,9:313233343536373839", "OK");
    assert_reply("m1000f,3", "003132");
    assert_reply("x10010,2", "b12");
    assert_reply("m13fff,10", "00");
    assert_reply("m14000,1", "E.cannot read memory at 0x14000");
    assert_reply("X13fff,2:ab", "E.cannot write memory at 0x13fff");
    assert_reply("qSearch:memory:10000;4000;456", "1,10013");
    assert_reply("qCRC:10010,9", "C0376e6e7");
}

TEST(thread_ids_have_64_bits)
{
    begin("aarch64", false, gdb_opening);
    assert_reply("qfThreadInfo", "mp7.7,p7.120000000");
    assert_holds(ask("qXfer:threads:read::0,1000"), "id=\"p7.120000000\" name=\"&#60;second&#62;\"");
    assert_reply("Tp7.20000000", "E.there is no such thread");
    assert_reply("Hgp7.120000000", "OK");
    assert_reply("P1=0500000000000000", "OK");
    assert_reply("p1", "0500000000000000");
    assert_reply("Hgp7.7", "OK");
    assert_reply("p1", "0000000000000000");
    assert_reply("p22", "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx");
}

TEST(a_thread_steps_meets_a_breakpoint_and_exits)
{
    begin("riscv64", false, gdb_opening);
    assert_reply("Z0,10100,4", "OK");
    assert_holds(ask("vCont;s:p7.120000000"), "T05thread:p7.120000000;");
    assert_holds(ask("vCont;c:p7.7"), "T05swbreak:;thread:p7.7;");
    assert_reply("p20", "0001010000000000");
    assert_reply("Z2,10000,4", "");
    assert_reply("c", "W00;process:7");
}

TEST(signals_have_the_targets_numbers)
{
    begin("mips", false, gdb_opening);
    assert_reply("C1e", "X1e;process:7");
    assert_int_equal(session.target->processes->threads->stop.value, 16); /* SIGUSR1 */
}

TEST(lldb_saves_and_restores_registers)
{
    begin("aarch64", false, "qSupported:xmlRegisters=i386,arm,mips,arc");
    assert_reply("QSaveRegisterState;thread:120000000;", "1");
    assert_reply("P0=0100000000000000;thread:120000000;", "OK");
    assert_reply("QRestoreRegisterState:1;thread:120000000;", "OK");
    assert_reply("p0;thread:120000000;", "0000000000000000");
    assert_holds(ask("jThreadsInfo"), "\"tid\":4831838208,\"name\":\"<second>\"");
}

TEST(a_target_announces_only_what_it_can_do_and_refuses_the_rest)
{
    const char *features = begin("x86_64", true, gdb_opening);
    assert_holds(features, "qXfer:siginfo:read+");
    for (const char *const *absent = (const char *[]){"siginfo:write", "QNonStop", "Conditional", "osdata", NULL};
         *absent; absent++)
        assert_null(strstr(features, *absent));
    assert_reply("M10000,1:00", "E.a model cannot be changed");
    assert_reply("Z0,10000,1", "OK");
    assert_reply("vCont;c", "E.a model cannot run");
    assert_reply("vRun;61", "E.a model cannot start programs or change files");
    assert_reply("vFile:open:2f,0,0", "F-1,2");
    assert_reply("QNonStop:1", "");
    assert_holds(ask("?"), "T00thread:p7.7;");
    assert_reply("D;7", "OK");
    assert_true(session.connection->closing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(memory_is_written_read_searched_and_summed, end),
        cmocka_unit_test_teardown(thread_ids_have_64_bits, end),
        cmocka_unit_test_teardown(a_thread_steps_meets_a_breakpoint_and_exits, end),
        cmocka_unit_test_teardown(signals_have_the_targets_numbers, end),
        cmocka_unit_test_teardown(lldb_saves_and_restores_registers, end),
        cmocka_unit_test_teardown(a_target_announces_only_what_it_can_do_and_refuses_the_rest, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
