/* A stub's side of a whole `bt --remote`. Form feeds part its replies, and each is framed unless it starts with a
 * backslash. */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "cli/trace.h"
#include "rsp/fields.h"
#include "rsp/framer.h"
#include "rsp/transport.h"
#include "target/open.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>

static char address_text[64];
static struct rsp_listener listener;

/* Everything is sent at once, so that the client never waits. */
static void *serve(void *script)
{
    const struct buffer *wire = script;
    poll(&(struct pollfd){listener.fds[0], POLLIN, 0}, 1, -1);
    AUTO_CLOSE int fd = accept(listener.fds[0], NULL, NULL);
    send(fd, wire->data, wire->size, MSG_NOSIGNAL | MSG_DONTWAIT);
    shutdown(fd, SHUT_WR);
    for (char ignored[4096]; read(fd, ignored, sizeof ignored) > 0;)
        continue;
    return NULL;
}

static void start_listening(void)
{
    static struct rsp_address address;
    AUTO_BUFFER struct buffer error = {0};
    snprintf(address_text, sizeof address_text, "unix:@unspool-fuzz-%d", getpid());
    FUZZ_REQUIRE(rsp_address_parse(address_text, &address, &error) && rsp_listen(&address, &listener, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!address_text[0])
        start_listening();
    AUTO_BUFFER struct buffer wire = {0};
    for (struct rsp_scan lines = rsp_scan_make(data, size); rsp_scan_left(&lines);) {
        struct rsp_scan line = rsp_scan_field(&lines, '\f');
        buffer_add_char(&wire, '+');
        if (rsp_scan_accept(&line, "\\"))
            buffer_add(&wire, line.at, rsp_scan_left(&line));
        else
            rsp_frame(&wire, line.at, rsp_scan_left(&line), 0);
    }
    pthread_t stub;
    FUZZ_REQUIRE(pthread_create(&stub, NULL, serve, &wire) == 0);
    struct options options = {
        .command = COMMAND_BT,
        .target = {.kind = TARGET_REMOTE, .remote = address_text, .timeout = 50, .walk.max_frames = 8},
    };
    struct target *target = command_create_target(&options);
    struct trace trace = {.target = target, .options = &options};
    if (target_open(target) && trace_walk(&trace) && trace_list_modules(&trace))
        FUZZ_REQUIRE(trace.stacks.count >= target->threads.count && trace_name(&trace));
    trace_free(&trace);
    target_destroy(target);
    pthread_join(stub, NULL);
    return 0;
}

void fuzz_make_seeds(void)
{
    FUZZ_SEED_TEXT("PacketSize=400;qXfer:features:read+;qXfer:threads:read+;qXfer:siginfo:read+;qXfer:auxv:read+\f"
                   "T0bthread:p1.2;\f"
                   "l<target><architecture>i386</architecture><xi:include href=\"a\"/></target>\f"
                   "l<feature name=\"org.gnu.gdb.i386.core\"><reg name=\"esp\" bitsize=\"32\" regnum=\"4\"/>"
                   "<reg name=\"ebp\" bitsize=\"32\"/><reg name=\"eip\" bitsize=\"32\" offset=\"8\"/></feature>\f"
                   "l\3\0\0\0\x34\x10\0\0\0\0\0\0\0\0\0\0\fE01\fE01\fE01\fE01\f"
                   "l<threads><thread id=\"p1.2\" name=\"a\"/><thread id=\"p1.3\">b</thread></threads>\f"
                   "OK\f0020000010200000\f00110000\fl\v\0\0\0\0\0\0\0\1\0\0\0\4\0\0\0\fOK\f00300000xxxxxxxx00110000\f"
                   "F3\fF24;1000-2000 r-xp 00000000 0:0 0 /none\n\fF0;\fF0\f7f454c46\f5589e5c3\fE01");
    FUZZ_SEED_TEXT("qXfer:features:read+;qXfer:memory-map:read+;binary-upload+\f\\$O6869#be\fS02\f"
                   "l<feature name=\"org.gnu.gdb.arm.m-profile\"><reg name=\"sp\" bitsize=\"32\"/>"
                   "<reg name=\"lr\" bitsize=\"32\"/><reg name=\"pc\" bitsize=\"32\"/>"
                   "<reg name=\"xpsr\" bitsize=\"32\"/></feature>\fm1,2\fl\fOK\f00100020f9ffffff0001000003000001\fE01\f"
                   "l<memory-map><memory type=\"ram\" start=\"0x20000000\" length=\"0x8000\"/></memory-map>\f"
                   "b\0\0\1\0\fb\x70\x47\x70\x47\fb\1\2\3\4");
    FUZZ_SEED_TEXT("qXfer:unspool-backtrace:read+;QStartNoAckMode+\fOK\fT05\f"
                   "lprocess pid=7 arch=x86_64\nmap start=1000 end=2000 offset=0 permissions=5 path=2f6e6f\n"
                   "thread tid=7 name=61 signal=b fault=0\nframe pc=1010 sp=8 cfa=10 method=registers exact=1\n"
                   "frame pc=3000 lookup=2fff method=cfi trampoline=1\nend reason=loop detail=78\n"
                   "module start=1000 end=2000 bias=0 build-id=0102 path=2f6e6f\n\f7f454c46020101\fE01\fOK\fF-1,2");
}
