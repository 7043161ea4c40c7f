#include "stub/packets/paths.h"

#include "base/cleanup.h"
#include "stub/companions/files.h"
#include "stub/host/system.h"
#include "stub/packets/replaced.h"
#include "unwind/elf/image.h"

#include <fcntl.h>
#include <stdio.h>

char *path_scan(const struct request *request, struct rsp_scan *scan)
{
    const char *directory = request->connection->launch.directory;
    AUTO_FREE char *path = rsp_scan_hex_string(scan);
    if (!path || path[0] == '/' || !directory || request->connection->dialect != DIALECT_LLDB)
        return TAKE(path, NULL);
    char *joined;
    scan->failed = asprintf(&joined, "%s/%s", directory, path) < 0;
    return scan->failed ? NULL : joined;
}

static int open_in_target(const struct request *request, const char *path, int flags)
{
    bool only_reads = (flags & ~(O_NOFOLLOW | O_PATH)) == O_RDONLY;
    errno = only_reads ? ENOENT : EROFS;
    return only_reads && request->ops->open_path ? request->ops->open_path(request->target->processes, path) : -1;
}

int path_open(const struct request *request, pid_t viewer, const char *path, int flags, mode_t mode)
{
    int fd;
    companions_make_debug_file(request->connection, request->process, path);
    if (companion_file_open(request->connection, path, flags, &fd) ||
        (request->ops->start && (flags & ~O_PATH) == O_RDONLY && replaced_file_open(request, path, &fd)))
        return fd;
    return request->ops->start ? system_open(viewer, path, flags, mode) : open_in_target(request, path, flags);
}

int path_open_regular(const struct request *request, const char *path)
{
    int fd;
    if (companion_file_open(request->connection, path, O_RDONLY, &fd) ||
        (request->ops->start && replaced_file_open(request, path, &fd)))
        return fd;
    return request->ops->start ? open_regular_file(path) : open_in_target(request, path, O_RDONLY);
}
