/* lldb's platform mode. Where lldb-server starts another server on another port, lldb is here sent back to this one. */
#include "base/cleanup.h"
#include "base/text.h"
#include "stub/packets/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum {
    COMPLETION_LIMIT = 256 << 10,
};

static void offer_debug_server(struct request *request)
{
    struct server *server = request->connection->server;
    const char *directory = request->connection->launch.directory;
    if (!server->address.text) {
        reply_error(request, ENOTSUP, "platform mode needs a server that listens");
        return;
    }
    free(server->directory);
    server->directory = directory ? strdup(directory) : NULL;
    buffer_printf(request->reply, "port:%u;", server->address.port);
    if (server->address.transport == RSP_UNIX)
        reply_put_text(request->reply, "socket_name", server->address.path + (server->address.path[0] == '@'));
}

/* lldb then connects by itself to the one process that such a target has. */
static void offer_waiting_process(struct request *request)
{
    const struct rsp_address *address = &request->connection->server->address;
    if (request->ops->start || !address->text)
        return;
    buffer_printf(request->reply, "[{\"port\":%u", address->port);
    if (address->transport == RSP_UNIX) {
        buffer_add_string(request->reply, ",\"socket_name\":\"");
        text_escape_json(request->reply, address->path + (address->path[0] == '@'));
        buffer_add_char(request->reply, '"');
    }
    buffer_add_string(request->reply, "}]");
}

static void working_directory(struct request *request)
{
    char ours[PATH_MAX];
    const char *directory = request->connection->launch.directory;
    if (directory || (directory = getcwd(ours, sizeof ours)))
        rsp_put_hex_string(request->reply, directory);
    else
        reply_error(request, errno, "cannot tell the working directory: %s", strerror(errno));
}

static void apply_mode(struct request *request, int (*apply)(const char *path, mode_t mode))
{
    struct rsp_scan scan = request_scan(request);
    mode_t mode = rsp_scan_hex(&scan) & 07777;
    rsp_scan_expect(&scan, ",");
    AUTO_FREE char *path = path_scan(request, &scan);
    if (request_parsed(request, &scan))
        buffer_printf(request->reply, "F%x", apply(path, mode) == 0 ? 0U : (unsigned)errno);
}

/* Given no permissions, lldb asks for none, and nobody but root could use such a directory. */
static int ensure_directory(const char *path, mode_t mode)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : mkdir(path, mode ? mode : 0777);
}

static void make_directory(struct request *request)
{
    apply_mode(request, ensure_directory);
}

static void change_mode(struct request *request)
{
    apply_mode(request, chmod);
}

static void make_link(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *destination = rsp_scan_hex_string(&scan);
    rsp_scan_expect(&scan, ",");
    AUTO_FREE char *path = path_scan(request, &scan);
    if (!request_parsed(request, &scan))
        return;
    unsigned error = symlink(destination, path) == 0 ? 0 : (unsigned)errno;
    buffer_printf(request->reply, "F%x,%x", error, error);
}

/* Completions keep the spelling of what was typed. */
static void complete_path(struct request *request)
{
    struct rsp_scan scan = request_scan(request);
    bool only_directories = rsp_scan_hex(&scan) == 1;
    rsp_scan_expect(&scan, ",");
    AUTO_FREE char *typed = rsp_scan_hex_string(&(struct rsp_scan){scan.at, scan.end, scan.failed});
    AUTO_FREE char *parent = path_scan(request, &scan);
    if (!typed || !rsp_scan_done(&scan)) {
        reply_malformed(request);
        return;
    }
    const char *start = basename(typed);
    *basename(parent) = 0;
    struct buffer *out = request->reply;
    buffer_add_char(out, 'M');
    DIR *directory = opendir(*parent ? parent : ".");
    if (!directory)
        return;
    for (const struct dirent *entry; out->size < COMPLETION_LIMIT && (entry = readdir(directory));) {
        const char *name = entry->d_name;
        if (strncmp(name, start, strlen(start)) != 0 || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        struct stat status;
        bool is_directory = fstatat(dirfd(directory), name, &status, 0) == 0 && S_ISDIR(status.st_mode);
        if (only_directories && !is_directory)
            continue;
        buffer_add_string(out, out->size > 1 ? "," : "");
        rsp_put_hex(out, typed, (size_t)(start - typed));
        rsp_put_hex_string(out, name);
        rsp_put_hex_string(out, is_directory ? "/" : "");
    }
    closedir(directory);
}

const struct packet platform_packets[] = {
    {"qLaunchGDBServer", offer_debug_server, 0, false, NULL},
    {"qQueryGDBServer", offer_waiting_process, NEEDS_LLDB, false, NULL},
    {"qGetWorkingDir", working_directory, NEEDS_START, false, NULL},
    {"qPathComplete", complete_path, NEEDS_START, false, NULL},
    {"qPlatform_mkdir", make_directory, NEEDS_START, true, NULL},
    {"qPlatform_chmod", change_mode, NEEDS_START, true, NULL},
    {"vFile:symlink", make_link, NEEDS_START, true, NULL},
    {0},
};
