/* Host I/O: the client's access to this machine's files. Flags, modes and errors have the protocol's own values. */
#include "stub/companions/files.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "stub/host/system.h"
#include "stub/packets/digest.h"
#include "stub/packets/paths.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FIRST_READ_SIZE = 4096,
    READ_GROWTH = 4,
    PERMISSIONS = 0777,
};

struct open_file {
    int fd; /* -1 in a free slot */
    uint64_t next_offset;
    size_t window; /* the most that the next read gives, if it starts at `next_offset` */
};

/* A client's descriptors index this, so that it can never name one of the server's. */
struct files {
    ARRAY(struct open_file) open;
    pid_t viewer;
};

/* One request. An operation returns its result, or -1 with errno set; the reply's attachment follows. */
struct call {
    struct request *request;
    struct files *files;
    struct rsp_scan scan;
    struct buffer *attachment;
    bool always_attaches; /* even when it is empty */
};

static void release_files(void *state)
{
    struct files *files = state;
    for (size_t i = 0; i < files->open.count; i++)
        cleanup_close(&files->open.items[i].fd);
    free(files->open.items);
}

static int64_t fail(int error)
{
    errno = error;
    return -1;
}

static unsigned protocol_error(int error)
{
    enum {
        NAME_TOO_LONG = 91,
        UNKNOWN = 9999
    };
    /* These have Linux's numbers. */
    static const int shared[] = {EPERM,   ENOENT, EINTR,  EBADF,  EACCES, EFAULT, EBUSY,  EEXIST, ENODEV,
                                 ENOTDIR, EISDIR, EINVAL, ENFILE, EMFILE, EFBIG,  ENOSPC, ESPIPE, EROFS};
    for (size_t i = 0; i < COUNT_OF(shared); i++)
        if (shared[i] == error)
            return (unsigned)error;
    return error == ENAMETOOLONG ? NAME_TOO_LONG : UNKNOWN;
}

/* The result has a fixed width, so that an attachment can be read straight into the reply behind it. */
static void perform(struct request *request, int64_t (*operation)(struct call *call))
{
    static const char placeholder[] = "F000000;";
    struct buffer *reply = request->reply;
    struct call call = {request, connection_state(request->connection, sizeof(struct files), release_files),
                        request_scan(request), reply, false};
    buffer_add_string(reply, placeholder);
    int64_t result = call.files && !reply->failed ? operation(&call) : fail(ENOMEM);
    if (result > 0 && reply->size > strlen(placeholder)) {
        for (size_t i = strlen(placeholder) - 2; i > 0; i--, result >>= 4)
            reply->data[i] = "0123456789abcdef"[result & 15];
        return;
    }
    unsigned error = protocol_error(errno);
    buffer_truncate(reply, 0);
    if (result < 0)
        buffer_printf(reply, "F-1,%x", error);
    else
        buffer_printf(reply, "F%" PRIx64 "%s", result, call.always_attaches ? ";" : "");
}

/* Defines a packet's handler by its operation. */
#define OPERATION(name)                                 \
    static int64_t name##_operation(struct call *call); \
    static void name(struct request *request)           \
    {                                                   \
        perform(request, name##_operation);             \
    }                                                   \
    static int64_t name##_operation(struct call *call)

/* Opens the path that is the whole of the arguments. */
static int open_argument(struct call *call, int flags)
{
    AUTO_FREE char *path = path_scan(call->request, &call->scan);
    return rsp_scan_done(&call->scan) ? path_open(call->request, call->files->viewer, path, flags, 0)
                                      : (int)fail(EINVAL);
}

static struct open_file *scan_file(struct call *call)
{
    uint64_t index = rsp_scan_hex(&call->scan) - 1;
    bool open = index < call->files->open.count && call->files->open.items[index].fd >= 0;
    return open ? &call->files->open.items[index] : NULL;
}

OPERATION(set_viewer)
{
    uint64_t pid = rsp_scan_hex(&call->scan);
    if (!rsp_scan_done(&call->scan) || pid > INT_MAX)
        return fail(EINVAL);
    const struct process *process = pid ? target_find_process(call->request->target, (pid_t)pid) : NULL;
    call->files->viewer = process ? process_live_tid(process) : (pid_t)pid;
    return 0;
}

/* Bits that are not listed, which lldb sends, change nothing here. */
static int host_flags(uint64_t flags)
{
    static const struct {
        uint32_t protocol;
        int host;
    } bits[] = {{0x1, O_WRONLY},           {0x2, O_RDWR},         {0x8, O_APPEND}, {0x200, O_CREAT}, {0x400, O_TRUNC},
                {0x800, O_CREAT | O_EXCL}, {1U << 29, O_NOFOLLOW}};
    int host = O_RDONLY;
    for (size_t i = 0; i < COUNT_OF(bits); i++)
        if (flags & bits[i].protocol)
            host |= bits[i].host;
    return host;
}

static struct open_file *free_slot(struct files *files)
{
    for (size_t i = 0; i < files->open.count; i++)
        if (files->open.items[i].fd < 0)
            return &files->open.items[i];
    return ARRAY_PUSH(&files->open);
}

OPERATION(open_file)
{
    AUTO_FREE char *path = path_scan(call->request, &call->scan);
    rsp_scan_expect(&call->scan, ",");
    int flags = host_flags(rsp_scan_hex(&call->scan));
    mode_t mode = rsp_scan_accept(&call->scan, ",") ? rsp_scan_hex(&call->scan) & PERMISSIONS : 0;
    if (!rsp_scan_done(&call->scan))
        return fail(EINVAL);
    if ((flags & ~O_NOFOLLOW) != O_RDONLY && call->request->connection->server->options.read_only)
        return fail(EROFS);
    AUTO_CLOSE int fd = path_open(call->request, call->files->viewer, path, flags, mode);
    if (fd < 0)
        return -1;
    /* The last eighth is kept for the memory of new children, which would die of traps that we could not remove. */
    if (fd >= sysconf(_SC_OPEN_MAX) / 8 * 7)
        return fail(EMFILE);
    struct open_file *file = free_slot(call->files);
    if (!file)
        return fail(ENOMEM);
    companion_note_download(call->request->connection, path);
    *file = (struct open_file){TAKE(fd, -1), 0, FIRST_READ_SIZE};
    return file - call->files->open.items + 1;
}

OPERATION(close_file)
{
    struct open_file *file = scan_file(call);
    return file ? close(TAKE(file->fd, -1)) : fail(EBADF);
}

/* gdb asks for a whole packet's worth to read a few bytes of a header. So it gets little at first, and more for as long
 * as it reads on. */
static size_t read_size(const struct connection *connection, struct open_file *file, uint64_t offset, uint64_t wanted)
{
    size_t limit = connection_packet_size(connection);
    if (connection->dialect == DIALECT_GDB) {
        size_t window = offset == file->next_offset ? file->window : FIRST_READ_SIZE;
        file->window = MIN(window * READ_GROWTH, limit);
        limit = MIN(window, limit);
    }
    return (size_t)MIN(wanted, limit);
}

OPERATION(read_file)
{
    struct open_file *file = scan_file(call);
    rsp_scan_expect(&call->scan, ",");
    uint64_t wanted = rsp_scan_hex(&call->scan);
    rsp_scan_expect(&call->scan, ",");
    uint64_t offset = rsp_scan_hex(&call->scan);
    if (!file || !rsp_scan_done(&call->scan))
        return fail(file ? EINVAL : EBADF);
    struct buffer *out = call->attachment;
    call->always_attaches = true;
    size_t start = out->size, size = read_size(call->request->connection, file, offset, wanted);
    char *room = buffer_extend(out, size);
    ssize_t count = room ? pread(file->fd, room, size, (off_t)offset) : -1;
    buffer_truncate(out, start + (size_t)MAX(count, 0));
    file->next_offset = offset + (uint64_t)count;
    return count;
}

OPERATION(write_file)
{
    struct open_file *file = scan_file(call);
    rsp_scan_expect(&call->scan, ",");
    uint64_t offset = rsp_scan_hex(&call->scan);
    rsp_scan_expect(&call->scan, ",");
    struct span bytes = rsp_scan_rest(&call->scan);
    if (!file || call->scan.failed)
        return fail(file ? EINVAL : EBADF);
    return pwrite(file->fd, bytes.data, bytes.size, (off_t)offset);
}

static int64_t attach_status(struct call *call, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    const struct {
        size_t size;
        uint64_t value;
    } fields[] = {
        {4, status.st_dev},
        {4, status.st_ino},
        {4, status.st_mode & (S_IFMT | PERMISSIONS)},
        {4, status.st_nlink},
        {4, status.st_uid},
        {4, status.st_gid},
        {4, status.st_rdev},
        {8, (uint64_t)status.st_size},
        {8, (uint64_t)status.st_blksize},
        {8, (uint64_t)status.st_blocks},
        {4, (uint64_t)status.st_atime},
        {4, (uint64_t)status.st_mtime},
        {4, (uint64_t)status.st_ctime},
    };
    size_t start = call->attachment->size;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        uint8_t bytes[8];
        bytes_store(bytes, fields[i].size, true, fields[i].value);
        buffer_add(call->attachment, bytes, fields[i].size);
    }
    return (int64_t)(call->attachment->size - start);
}

OPERATION(status_of_file)
{
    const struct open_file *file = scan_file(call);
    return file ? attach_status(call, file->fd) : fail(EBADF);
}

OPERATION(status_of_path)
{
    AUTO_CLOSE int fd = open_argument(call, O_PATH);
    return attach_status(call, fd);
}

OPERATION(status_of_link)
{
    AUTO_CLOSE int fd = open_argument(call, O_PATH | O_NOFOLLOW);
    return attach_status(call, fd);
}

OPERATION(read_link)
{
    char destination[PATH_MAX];
    AUTO_CLOSE int fd = open_argument(call, O_PATH | O_NOFOLLOW);
    if (fd < 0)
        return -1;
    ssize_t size = readlinkat(fd, "", destination, sizeof destination);
    if (size < 0)
        return fail(errno == ENOENT ? EINVAL : errno);
    buffer_add(call->attachment, destination, (size_t)size);
    return size;
}

static int64_t remove_path(struct call *call)
{
    AUTO_FREE char *path = path_scan(call->request, &call->scan);
    if (!rsp_scan_done(&call->scan))
        return fail(EINVAL);
    char *name = basename(path);
    AUTO_FREE char *parent = name == path ? strdup(".") : strndup(path, (size_t)(name - path));
    AUTO_CLOSE int directory = parent ? system_open(call->files->viewer, parent, O_PATH | O_DIRECTORY, 0) : -1;
    return directory < 0 ? -1 : unlinkat(directory, name, 0);
}

/* lldb reads "-1" as 0, and wants the error in its place. */
OPERATION(remove_file)
{
    int64_t result = remove_path(call);
    return result < 0 && call->request->connection->dialect == DIALECT_LLDB ? protocol_error(errno) : result;
}

OPERATION(file_size)
{
    struct stat status;
    AUTO_CLOSE int fd = open_argument(call, O_PATH);
    return fd < 0 || fstat(fd, &status) != 0 ? -1 : status.st_size;
}

OPERATION(file_mode)
{
    struct stat status;
    AUTO_CLOSE int fd = open_argument(call, O_PATH);
    return fd < 0 || fstat(fd, &status) != 0 ? -1 : (int64_t)(status.st_mode & PERMISSIONS);
}

static void file_exists(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *path = path_scan(request, &scan);
    AUTO_CLOSE int fd = path ? path_open(request, 0, path, O_PATH, 0) : -1;
    buffer_printf(request->reply, "F,%d", fd >= 0);
}

/* The digest goes as two little-endian numbers. */
static void file_digest(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *path = path_scan(request, &scan);
    AUTO_CLOSE int fd = path ? path_open_regular(request, path) : -1;
    uint8_t digest[MD5_SIZE];
    if (fd >= 0 && digest_md5_file(fd, digest))
        buffer_printf(request->reply, "F,%016" PRIx64 "%016" PRIx64, bytes_load(digest, 8, false),
                      bytes_load(digest + 8, 8, false));
    else
        buffer_add_string(request->reply, "F,x");
}

const struct packet file_packets[] = {
    {"vFile:setfs", set_viewer, 0, false, NULL},
    {"vFile:open", open_file, 0, false, NULL},
    {"vFile:close", close_file, 0, false, NULL},
    {"vFile:pread", read_file, 0, false, NULL},
    {"vFile:pwrite", write_file, NEEDS_START, true, NULL},
    {"vFile:fstat", status_of_file, 0, false, NULL},
    {"vFile:stat", status_of_path, 0, false, NULL},
    {"vFile:lstat", status_of_link, 0, false, NULL},
    {"vFile:readlink", read_link, 0, false, NULL},
    {"vFile:unlink", remove_file, NEEDS_START, true, NULL},
    {"vFile:size", file_size, 0, false, NULL},
    {"vFile:mode", file_mode, 0, false, NULL},
    {"vFile:exists", file_exists, 0, false, NULL},
    {"vFile:MD5", file_digest, 0, false, NULL},
    {0},
};
