/* lldb's `platform shell`. */
#include "stub/host/shell.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "stub/packets/paths.h"

#include <signal.h>
#include <string.h>

enum {
    SHELL_OUTPUT_LIMIT = 2 << 20, /* the rest is read and dropped */
    SHELL_CHUNK = 4096,
    SHELL_CHUNKS_A_TURN = 256, /* more than a pipe holds */
};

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
    struct rsp_scan scan = request_scan(request);
    AUTO_FREE char *command = rsp_scan_hex_string(&scan);
    uint64_t seconds = rsp_scan_accept(&scan, ",") ? rsp_scan_hex(&scan) : 0;
    AUTO_FREE char *given = rsp_scan_accept(&scan, ",") ? path_scan(request, &scan) : NULL;
    if (!request_parsed(request, &scan))
        return;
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

const struct packet shell_packets[] = {
    {"qPlatform_shell", run_shell, NEEDS_START, true, NULL},
    {0},
};
