#include "stub/packets/paths.h"

#include "base/cleanup.h"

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
