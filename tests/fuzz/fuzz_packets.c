/* Requests, one to a line, against a real process of our own that never runs. What they write into it makes its library
 * list and stack hostile too. Only the packets that are listed here are let through, and rules.mk puts the stand-ins
 * below between their parsers and whatever would run code, or reach another process or a path. */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "rsp/fields.h"
#include "stub/host/shell.h"
#include "stub/packets/dispatch.h"
#include "target/linux/proc.h"

#include <fcntl.h>
#include <regex.h>
#include <signal.h>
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
    "Z2,7fffffffe000,1000",
    "jMultiBreakpoint:{\"breakpoint_requests\":[\"Z0,555555556000,1\", \"z0,555555556000,1\"]}",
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
    "vFile:open:2f61,601,1b6",
    "vFile:stat:61",
    "vFile:lstat:61",
    "vFile:readlink:61",
    "vFile:unlink:612f62",
    "vFile:size:61",
    "vFile:mode:61",
    "vFile:exists:61",
    "vFile:MD5:61",
    "vFile:symlink:61,62",
    "qModuleInfo:61;62",
    "qPathComplete:1,612f62",
    "qPlatform_mkdir:1ff,61",
    "qPlatform_chmod:1ff,61",
    "qPlatform_shell:6c73,a,61",
    "qfProcessInfo:name:74;name_match:starts_with;all_users:1;uid:0;",
    "qsProcessInfo",
    "qUserName:0",
    "qSupported:qRelocInsn+;single-inf-arg+",
    "QStartupWithShell:0",
    "QSetSTDOUT:61",
    "QNonStop:1",
    "vRun;61;2762206327205c22",
    "vAttach;1",
    "qExecAndArgs",
    "QTinit",
    "QTDV:2:5:0:61",
    "QTDP:1:555555556000:E:2:3:F5:X3,220127-",
    "QTDP:-1:555555556000:SR0100M-1,555555554000,8X4,2c000227",
    "QTDPsrc:1:555555556000:at:0:1:61",
    "QTDisable:1:555555556000",
    "QTEnable:1:555555556000",
    "QTBuffer:size:100",
    "QTNotes:user:61;notes:62;tstop:63;",
    "QTStart",
    "QTStop",
    "QTFrame:range:0:ff",
    "qTStatus",
    "qTP:1:555555556000",
    "qTV:2",
    "qTfP",
    "qTsP",
    "qTfV",
    "qTBuffer:0,10",
    "vAttachName;74727565",
    "vCont;r1000,2000:p1.1;S0b:0;t:p-1;c",
    "vStopped",
    "Hc-1",
    "C0b;555555556000",
    "s555555556000",
    "qRcmd,627420616c6c",
    "qRcmd,7365742064656275672d666f726d617420616c6c2c6e6f6e65",
};

/* The longest name in the server's tables that the packet starts with. */
static const char *name_of(const char *packet)
{
    const char *longest = "";
    for (const struct packet *const *family = packet_families; *family; family++)
        for (const struct packet *entry = *family; entry->name; entry++)
            if (entry->name[0] == packet[0] && strlen(entry->name) > strlen(longest) &&
                strncmp(packet, entry->name, strlen(entry->name)) == 0)
                longest = entry->name;
    return longest;
}

static bool is_allowed(const char *packet)
{
    static const char *names[COUNT_OF(requests)];
    const char *name = name_of(packet);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        names[i] = names[i] ? names[i] : name_of(requests[i]);
        if (names[i] == name)
            return true;
    }
    return false;
}

static struct server server;
static bool has_started;
static const char no_path[] = "/dev/null/path"; /* nothing can be found or made under what is no directory */
static const char *only_path = no_path;

/* The linker sends calls of NAME to these. */
#define STAND_IN(type, name, ...)                               \
    type stand_in_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type stand_in_##name(__VA_ARGS__)

char *real_path_scan(const struct request *request, struct rsp_scan *scan) __asm__("__real_path_scan");
pid_t real_target_launch(struct target *target, const struct launch_settings *settings,
                         char *const *command) __asm__("__real_target_launch");

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

STAND_IN(char *, path_scan, const struct request *request, struct rsp_scan *scan)
{
    AUTO_FREE char *path = real_path_scan(request, scan);
    return path ? strdup(only_path) : NULL;
}

STAND_IN(pid_t, target_launch, struct target *target, const struct launch_settings *settings, char *const *command)
{
    return has_started ? 0 : real_target_launch(target, settings, command);
}

STAND_IN(pid_t, target_attach, struct target *target, pid_t pid)
{
    return 0;
}

STAND_IN(void, thread_resume, struct thread *thread, struct intent intent, int signal)
{
}

STAND_IN(void, helper_start, struct process *process)
{
}

STAND_IN(bool, shell_job_start, struct shell_job *job, const char *command, const char *directory)
{
    return false;
}

STAND_IN(bool, proc_list_processes, pid_array *ids)
{
    ids->count = 0;
    return ARRAY_ADD(ids, server.target->processes->pid);
}

/* The C library's compiler takes exponential time over some patterns. */
STAND_IN(int, regcomp, regex_t *compiled, const char *pattern, int flags)
{
    return REG_ESPACE;
}

STAND_IN(bool, log_set_file, const char *path)
{
    return true;
}

STAND_IN(void, log_set_debug, bool on)
{
}

#pragma GCC diagnostic pop

/* This runs before libFuzzer has a second thread to take SIGCHLD, and gives back the signals that it needs. The process
 * dies with its tracer. */
__attribute__((constructor)) static void start_server(void)
{
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    FUZZ_REQUIRE(server_init(&server, &(struct server_options){.disable_randomization = true}, NULL));
    FUZZ_REQUIRE(server_launch(&server, (char *[]){"/bin/true", NULL}));
    has_started = true;
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static void ask(struct connection *connection, struct buffer *packet)
{
    AUTO_BUFFER struct buffer reply = {0};
    connection->request = (struct request){
        .connection = connection, .target = connection->target, .ops = connection->target->ops, .reply = &reply};
    dispatch_packet(&connection->request, packet->data, packet->size);
    FUZZ_REQUIRE(!connection->request.continuation && !reply.failed);
}

static void open_scratch_file(struct connection *connection)
{
    AUTO_CLOSE int fd = memfd_create("scratch", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer path = {0}, packet = {0};
    buffer_printf(&path, "/proc/self/fd/%d", fd);
    buffer_add_string(&packet, "vFile:open:61,2,0");
    only_path = buffer_string(&path);
    ask(connection, &packet);
    only_path = no_path;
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
