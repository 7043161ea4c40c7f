/* Requests, one to a line, against a target in memory, for each CPU. It reaches no process and no file, so every packet
 * is let through but those that act on the server itself. */
#include "tests/fuzz/fuzz.h"

#include "rsp/fields.h"
#include "stub/packets/dispatch.h"
#include "tests/fuzz/made_up.h"
#include "tests/unit/memory_target.h"

#include <fcntl.h>
#include <string.h>

static void ask(struct connection *connection, struct rsp_scan line)
{
    AUTO_BUFFER struct buffer packet = {0}, reply = {0};
    buffer_add(&packet, line.at, rsp_scan_left(&line));
    bool is_monitor = rsp_scan_accept(&line, "qRcmd");
    if (packet.size == 0 || (is_monitor && !rsp_scan_accept(&line, ",6274")))
        return;
    struct target *target = connection->target;
    connection->request =
        (struct request){.connection = connection, .target = target, .ops = target->ops, .reply = &reply};
    dispatch_packet(&connection->request, packet.data, packet.size);
    FUZZ_REQUIRE(!connection->request.continuation && !reply.failed);
    while (connection_advance(connection))
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct server server = {.target = memory_target_create(made_up_arch(data[0] / 2U), data[0] % 2)};
    int sink = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct connection *connection = connection_open(&server, sink, sink, (struct span){0}, false);
    FUZZ_REQUIRE(connection);
    for (struct rsp_scan lines = rsp_scan_make(data + 1, size - 1); rsp_scan_left(&lines);)
        ask(connection, rsp_scan_field(&lines, '\n'));
    connection_close(connection);
    target_destroy(server.target);
    free(server.watches.items);
    return 0;
}

void fuzz_make_seeds(void)
{
    static const char *const openings[] = {"qSupported:multiprocess+;swbreak+;qRelocInsn+",
                                           "qSupported:xmlRegisters=i386,arm,mips\nQListThreadsInStopReply"};
    static const char *const scripts[] = {
        "?\nqfThreadInfo\nHg120000000\ng\np1\nP1=00000000\nqC\nqAttached\njThreadsInfo\nqThreadStopInfo7\nD",
        "Z0,10100,4;X3,220127\nZ2,10000,4\nvCont;s:7;c\nc10000\nz0,10100,4\nC0b\nk",
        "QNonStop:1\nvCont;c\nvStopped\n?\nvCtrlC\nQCatchSyscalls:1;3\nvKill;7",
        "M10000,8:0200000000020100\nqXfer:libraries-svr4:read::0,100\nqGetTLSAddr:7,0,10000\nqShlibInfoAddr",
        "X12000,2:ab\nm10000,40\nqCRC:10000,100\nqSearch:memory:10000;4000;ab\nqMemoryRegionInfo:0\n_M10,rw",
        "qRcmd,627420616c6c\nqXfer:unspool-backtrace:read:all;maps;names;registers:0,1000",
        "qXfer:features:read:target.xml:0,100\nqXfer:threads:read::0,100\nqXfer:siginfo:write::4:ab\nqHostInfo",
        "QSaveRegisterState\nQRestoreRegisterState:1\nqProcessInfo\nvFile:open:2f,0,0\nqModuleInfo:2f;61\nvRun;61",
    };
    for (unsigned i = 0; i < 4 * COUNT_OF(scripts); i++) {
        AUTO_BUFFER struct buffer seed = {0};
        buffer_printf(&seed, "%c%s\n%s", (char)i, openings[i / 2 % 2], scripts[i / 4]);
        fuzz_seed(seed.data, seed.size);
    }
}
