/* lldb's platform mode. Where lldb-server starts another server on another port, lldb is here sent back to this one. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "stub/linux/shell.h"
#include "stub/packets/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

enum {
    SHELL_OUTPUT_LIMIT = 2 << 20, /* the rest is read and dropped */
    SHELL_CHUNK = 4096,
    SHELL_CHUNKS_A_TURN = 256, /* more than a pipe holds */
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
    if (server->address.transport == RSP_UNIX) {
        buffer_add_string(request->reply, "socket_name:");
        rsp_put_hex_string(request->reply, server->address.path + (server->address.path[0] == '@'));
        buffer_add_char(request->reply, ';');
    }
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
    struct rsp_scan scan = rsp_scan_make(request->arguments, request->size);
    mode_t mode = rsp_scan_hex(&scan) & 07777;
    rsp_scan_expect(&scan, ",");
    AUTO_FREE char *path = path_scan(request, &scan);
    if (rsp_scan_done(&scan))
        buffer_printf(request->reply, "F%x", apply(path, mode) == 0 ? 0U : (unsigned)errno);
    else
        reply_malformed(request);
}

static int ensure_directory(const char *path, mode_t mode)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : mkdir(path, mode);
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
    struct rsp_scan scan = rsp_scan_make(request->arguments, request->size);
    AUTO_FREE char *destination = rsp_scan_hex_string(&scan);
    rsp_scan_expect(&scan, ",");
    AUTO_FREE char *path = path_scan(request, &scan);
    if (!rsp_scan_done(&scan)) {
        reply_malformed(request);
        return;
    }
    unsigned error = symlink(destination, path) == 0 ? 0 : (unsigned)errno;
    buffer_printf(request->reply, "F%x,%x", error, error);
}

/* Completions keep the spelling of what was typed. */
static void complete_path(struct request *request)
{
    struct rsp_scan scan = rsp_scan_make(request->arguments, request->size);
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

/* The watches only wake the loop, which then runs the request's continuation. */
struct shell {
    struct server *server; /* NULL while no command runs */
    struct shell_job job;
    struct watch output_watch, status_watch;
    struct buffer output;
};

static void finish_shell(struct shell *shell, bool ended)
{
    server_unwatch(shell->server, &shell->output_watch);
    server_unwatch(shell->server, &shell->status_watch);
    shell_job_finish(&shell->job, ended);
    buffer_free(&shell->output);
    shell->server = NULL;
}

static void release_shell(void *state)
{
    struct shell *shell = state;
    if (shell->server)
        finish_shell(shell, false);
}

static void gather_output(struct watch *watch, __attribute__((unused)) short events)
{
    struct shell *shell = watch->context;
    char bytes[SHELL_CHUNK];
    ssize_t size = 1;
    for (int i = 0; i < SHELL_CHUNKS_A_TURN && (size = read(shell->job.output, bytes, sizeof bytes)) > 0; i++)
        buffer_add(&shell->output, bytes, MIN((size_t)size, SHELL_OUTPUT_LIMIT - shell->output.size));
    if (size == 0)
        shell->output_watch.fd = -1;
}

/* `memo` is the deadline, or 0. */
static void await_shell(struct request *request)
{
    struct shell *shell = connection_state(request->connection, sizeof *shell, release_shell);
    char text[16];
    ssize_t size = read(shell->job.status, text, sizeof text);
    if (size < 0 && (request->memo == 0 || clock_ms() < request->memo)) {
        request_defer(request, await_shell);
        return;
    }
    gather_output(&shell->output_watch, 0);
    struct rsp_scan status = rsp_scan_make(text, (size_t)MAX(size, 0));
    buffer_printf(request->reply, "F,%08x,%08x,", size > 0 ? (unsigned)rsp_scan_decimal(&status) : 128U + SIGKILL,
                  size > 0 ? 0U : SIGKILL);
    buffer_add(request->reply, shell->output.data, shell->output.size);
    finish_shell(shell, size >= 0);
}

static void run_shell(struct request *request)
{
    struct rsp_scan scan = rsp_scan_make(request->arguments, request->size);
    AUTO_FREE char *command = rsp_scan_hex_string(&scan);
    uint64_t seconds = rsp_scan_accept(&scan, ",") ? rsp_scan_hex(&scan) : 0;
    AUTO_FREE char *given = rsp_scan_accept(&scan, ",") ? path_scan(request, &scan) : NULL;
    if (!rsp_scan_done(&scan)) {
        reply_malformed(request);
        return;
    }
    const char *directory = given ? given : request->connection->launch.directory;
    struct shell *shell = connection_state(request->connection, sizeof *shell, release_shell);
    if (!shell || !shell_job_start(&shell->job, command, directory ? directory : ".")) {
        reply_error(request, errno, "cannot start a shell: %s", strerror(errno));
        return;
    }
    request->memo = seconds && seconds < UINT32_MAX ? clock_ms() + (int64_t)seconds * 1000 : 0;
    shell->server = request->connection->server;
    shell->output_watch = (struct watch){shell->job.output, POLLIN, 0, gather_output, shell};
    shell->status_watch = (struct watch){shell->job.status, POLLIN, request->memo, gather_output, shell};
    if (server_watch(shell->server, &shell->output_watch) && server_watch(shell->server, &shell->status_watch)) {
        request_defer(request, await_shell);
    } else {
        finish_shell(shell, false);
        reply_error(request, ENOMEM, "out of memory");
    }
}

const struct packet platform_packets[] = {
    {"qLaunchGDBServer", offer_debug_server, 0, false, NULL},
    {"qGetWorkingDir", working_directory, 0, false, NULL},
    {"qPathComplete", complete_path, 0, false, NULL},
    {"qPlatform_mkdir", make_directory, 0, true, NULL},
    {"qPlatform_chmod", change_mode, 0, true, NULL},
    {"qPlatform_shell", run_shell, 0, true, NULL},
    {"vFile:symlink", make_link, 0, true, NULL},
    {0},
};
