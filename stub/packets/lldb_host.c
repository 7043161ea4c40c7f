/* lldb's questions about this machine, the process and their files. */
#include "base/cleanup.h"
#include "stub/host/system.h"
#include "stub/packets/digest.h"
#include "stub/packets/paths.h"
#include "stub/packets/replaced.h"
#include "target/linux/process_view.h"
#include "unwind/elf/image.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static void put_arch(struct buffer *out, const struct unspool_arch *arch)
{
    reply_put_text(out, "triple", arch->triple);
    buffer_printf(out, "endian:%s;ptrsize:%u;", arch->big_endian ? "big" : "little", arch->address_size);
}

static void describe_host(struct request *request)
{
    const struct unspool_arch *arch =
        request->ops->start ? process_arch(getpid()) : request->target->processes->cpu.arch;
    struct utsname system;
    if (!arch || uname(&system) != 0) {
        reply_error(request, ENOSYS, "cannot tell this machine's CPU");
        return;
    }
    struct buffer *out = request->reply;
    put_arch(out, arch);
    if (!request->ops->start)
        return;
    reply_put_text(out, "hostname", system.nodename);
    reply_put_text(out, "os_build", system.release);
    reply_put_text(out, "os_kernel", system.version);
    buffer_printf(out, "os_version:%.*s;vm-page-size:%ld;", (int)strspn(system.release, "0123456789."), system.release,
                  sysconf(_SC_PAGESIZE));
    /* Without a process, lldb's own idea of each CPU is right. */
    if (request->process)
        buffer_printf(out, "watchpoint_exceptions_received:%s;",
                      request->process->cpu.watch_before_access ? "before" : "after");
}

static void describe_process(struct request *request)
{
    struct proc_status status = {0};
    buffer_printf(request->reply, "pid:%x;", (unsigned)program_shown_pid(request));
    if (request->ops->start && proc_read_status(process_live_tid(request->process), &status))
        buffer_printf(request->reply, "parent-pid:%x;real-uid:%x;real-gid:%x;effective-uid:%x;effective-gid:%x;",
                      (unsigned)status.parent, status.uid, status.gid, status.effective_uid, status.effective_gid);
    put_arch(request->reply, request->process->cpu.arch);
    buffer_add_string(request->reply, "ostype:linux;");
}

static void describe_server(struct request *request)
{
    buffer_add_string(request->reply, "name:unspool-server;version:" UNSPOOL_VERSION ";");
}

/* lldb files its copy of a module under this. The digits are hex-encoded once more. */
static bool put_identity(struct buffer *out, int fd)
{
    struct image *image = NULL;
    struct span id = image_open(fd, &image) == STATUS_OK ? image_build_id(image) : (struct span){0};
    AUTO_BUFFER struct buffer digits = {0};
    uint8_t digest[MD5_SIZE];
    if (id.size)
        rsp_put_hex(&digits, id.data, id.size);
    else if (digest_md5_file(fd, digest))
        rsp_put_hex(&digits, digest, sizeof digest);
    reply_put_text(out, id.size ? "uuid" : "md5", buffer_string(&digits));
    image_close(image);
    return digits.size != 0;
}

static void describe_module(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *path = path_scan(request, &scan);
    AUTO_CLOSE int fd = path ? path_open_regular(request, path) : -1;
    const struct unspool_arch *arch = cpu_arch(file_cpu(fd));
    struct stat status;
    if (!arch || fstat(fd, &status) != 0 || !put_identity(request->reply, fd)) {
        reply_error(request, ENOENT, "there is no such module");
        return;
    }
    reply_put_text(request->reply, "triple", arch->triple);
    reply_put_text(request->reply, "file_path", path);
    buffer_printf(request->reply, "file_offset:0;file_size:%" PRIx64 ";", (uint64_t)status.st_size);
}

const struct packet lldb_host_packets[] = {
    {"qHostInfo", describe_host, 0, false, NULL},
    {"qProcessInfo", describe_process, NEEDS_PROCESS, false, NULL},
    {"qGDBServerVersion", describe_server, 0, false, NULL},
    {"qModuleInfo", describe_module, 0, false, NULL},
    {0},
};
