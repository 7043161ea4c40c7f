/* Requests, one to a line, against a real process of our own that never runs. What they write into it makes its library
 * list and stack hostile too. Packets that would run code, or reach another process or a path, are skipped. */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "rsp/fields.h"
#include "stub/packets/dispatch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each is a seed, and its name is allowed. An x86-64 process that is not randomised has these addresses. */
static const char *const requests[] = {
    "qSupported:multiprocess+;swbreak+;error-message+;qRelocInsn+",
    "qSupported:xmlRegisters=i386,arm,mips,arc;multiprocess+",
    "QEnableErrorStrings",
    "QListThreadsInStopReply",
    "QPassSignals:e;14;97",
    "QProgramSignals:0;1;3",
    "QCatchSyscalls:1;3c;e7",
    "QThreadOptions;3:p-1.-1",
    "QEnvironmentHexEncoded:413d62",
    "QEnvironmentUnset:41",
    "QEnvironment:A=b",
    "QSetWorkingDir:7e2f78",
    "QSaveRegisterState",
    "QRestoreRegisterState:1",
    "?",
    "Hgp0.0",
    "T1",
    "qC",
    "qAttached:1",
    "qfThreadInfo",
    "qsThreadInfo",
    "qThreadStopInfo0",
    "jThreadsInfo",
    "g",
    "G0000000000000000",
    "p10;thread:0;",
    "P7=00e0ffffff7f0000",
    "m555555554000,40",
    "x555555554000,40",
    "M7fffffffe000,2:4142",
    "X555555554040,2:ab",
    "MultiMemRead:ranges:555555554000,8,0,1;",
    "Z0,555555556000,1;X3,220127;cmds:0,X1,27",
    "z0,555555556000,1",
    "Z2,7fffffffe000,8",
    "z2,7fffffffe000,8",
    "qCRC:555555554000,100",
    "qSearch:memory:555555554000;100;ELF",
    "qSearch:memory:756e7370;20;unspool-backtrace:all",
    "qMemoryRegionInfo:555555554000",
    "qGetTLSAddr:p0.0,8,555555554000",
    "qShlibInfoAddr",
    "qXfer:features:read:target.xml:0,100",
    "qXfer:auxv:read::0,100",
    "qXfer:threads:read::0,100",
    "qXfer:siginfo:read::0,80",
    "qXfer:siginfo:write::4:ab",
    "qXfer:libraries-svr4:read:start=555555554000;prev=0;lmid=0:0,100",
    "qXfer:unspool-backtrace:read:all;frames=9;rungs=7;maps;names;registers:0,1000",
    "vFile:pread:1,10,0",
    "vFile:pwrite:1,0,ab",
    "vFile:fstat:1",
    "vFile:close:1",
};

static bool is_allowed(const char *packet)
{
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        size_t length = strcspn(requests[i], "0123456789;=+,");
        const char *colon = memrchr(requests[i], ':', length);
        if (strncmp(packet, requests[i], colon ? (size_t)(colon - requests[i]) + 1 : length) == 0)
            return true;
    }
    return false;
}

static struct server server;

/* This runs before libFuzzer has a second thread to take SIGCHLD, and gives back the signals that it needs. The process
 * dies with its tracer. */
__attribute__((constructor)) static void start_server(void)
{
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    FUZZ_REQUIRE(server_init(&server, &(struct server_options){.disable_randomization = true}));
    FUZZ_REQUIRE(server_launch(&server, (char *[]){"/bin/true", NULL}));
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void ask(struct connection *connection, struct buffer *packet)
{
    AUTO_BUFFER struct buffer reply = {0};
    connection->request = (struct request){.connection = connection, .target = connection->target, .reply = &reply};
    dispatch_packet(&connection->request, packet->data, packet->size);
    FUZZ_REQUIRE(!connection->request.continuation && !reply.failed);
}

static void open_scratch_file(struct connection *connection)
{
    AUTO_CLOSE int fd = memfd_create("scratch", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer path = {0}, packet = {0};
    buffer_printf(&path, "/proc/self/fd/%d", fd);
    buffer_add_string(&packet, "vFile:open:");
    rsp_put_hex_string(&packet, buffer_string(&path));
    buffer_add_string(&packet, ",2,0");
    ask(connection, &packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int sink = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct connection *connection = connection_open(&server, sink, sink, (struct span){0}, size % 8 == 0);
    FUZZ_REQUIRE(connection);
    open_scratch_file(connection);
    for (struct rsp_scan lines = rsp_scan_make(data, size); rsp_scan_left(&lines);) {
        struct rsp_scan line = rsp_scan_field(&lines, '\n');
        AUTO_BUFFER struct buffer packet = {0};
        buffer_add(&packet, line.at, rsp_scan_left(&line));
        if (is_allowed(buffer_string(&packet)))
            ask(connection, &packet);
    }
    connection_close(connection);
    return 0;
}

void fuzz_make_seeds(void)
{
    for (size_t i = 2; i < COUNT_OF(requests); i++) {
        for (size_t opening = 0; opening < 2; opening++) {
            AUTO_BUFFER struct buffer seed = {0};
            buffer_printf(&seed, "%s\n%s", requests[opening], requests[i]);
            fuzz_seed(seed.data, seed.size);
        }
    }
}
