/* A whole run of the server: it opens the way in, starts or attaches to any program, and serves. */
#include "stub/service.h"

#include "base/cleanup.h"
#include "stub/connection.h"
#include "stub/host/system.h"
#include "stub/listener.h"
#include "stub/log.h"
#include "target/debug/tracer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    CONNECT_TIMEOUT_MS = 15000,
};

static bool listens(const struct invocation *line)
{
    bool socket = line->address.transport == RSP_TCP || line->address.transport == RSP_UNIX;
    return socket && line->fd < 0 && !line->reverse_connect;
}

static bool attach_by_name(struct server *server, const char *name)
{
    pid_array ids = {0};
    bool unique = system_find_processes(name, &ids) && ids.count == 1;
    if (!unique)
        log_error("%s process is named %s", ids.count ? "more than one" : "no", name);
    bool attached = unique && server_attach(server, ids.items[0]);
    free(ids.items);
    return attached;
}

static bool start_program(struct server *server, const struct invocation *line)
{
    if (line->program && line->server.read_only) {
        log_error("--read-only runs no program; use --attach or --multi");
        return false;
    }
    if (line->program)
        return server_launch(server, line->program);
    if (line->attach_name)
        return attach_by_name(server, line->attach_name);
    return line->attach_pid == 0 || server_attach(server, line->attach_pid);
}

/* lldb reads a pipe up to a NUL. */
static bool report_port(const struct invocation *line, unsigned port)
{
    AUTO_CLOSE int pipe = line->port_fd, file = -1;
    if (line->port_file)
        file = open(line->port_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool done = (!line->port_file || dprintf(file, "%u", port) > 0) && (pipe < 0 || dprintf(pipe, "%u%c", port, 0) > 0);
    if (!done)
        log_error("cannot report the port: %s",
                  file < 0 && line->port_file ? "its file cannot be written" : strerror(errno));
    return done;
}

static bool announce(const struct invocation *line, const struct listener *listener)
{
    if (!report_port(line, listener->sockets.port))
        return false;
    const struct rsp_address *address = &line->address;
    const struct admission *admission = &listener->admission;
    if (address->transport == RSP_TCP && admission->any_machine)
        log_error("warning: every machine is admitted, and the protocol has no authentication");
    else if (address->transport == RSP_TCP && !address->host[0] && admission->network_count == 0)
        log_notice("Only this machine is admitted; --allow ADDRESS admits another");
    if (address->transport == RSP_TCP)
        log_notice("Listening on port %u", listener->sockets.port);
    else
        log_notice("Listening on %s", address->text);
    return true;
}

/* A link that does not come from listening. */
static bool open_link(struct server *server, const struct invocation *line)
{
    AUTO_BUFFER struct buffer error = {0};
    bool serial = line->fd < 0 && line->address.transport == RSP_SERIAL;
    int input = line->fd, output = line->fd;
    if (line->server.stdio_is_link) {
        input = STDIN_FILENO;
        output = STDOUT_FILENO;
    } else if (line->fd < 0) {
        input = output = rsp_connect(&line->address, CONNECT_TIMEOUT_MS, &error);
    }
    if (input < 0 || !connection_open(server, input, output, (struct span){0}, serial)) {
        log_error("%s", error.size ? error.data : strerror(errno));
        return false;
    }
    log_notice("Remote debugging using %s", line->fd < 0 ? line->address.text : "an inherited descriptor");
    return true;
}

/* The port is taken first, so that a busy one leaves the program untouched. */
static bool serve(struct server *server, const struct invocation *line)
{
    static struct listener listener;
    bool ready;
    if (listens(line)) {
        ready = listener_open(&listener, server, &line->address, &line->admission) && start_program(server, line) &&
                announce(line, &listener);
        server->address = line->address;
        server->address.port = line->public_port ? (uint16_t)line->public_port : listener.sockets.port;
    } else {
        ready = start_program(server, line) && open_link(server, line);
    }
    if (ready)
        server_run(server);
    listener_close(&listener);
    return ready;
}

/* Descriptors that we were handed are not the program's to inherit. */
static bool keep_to_ourselves(int fd)
{
    if (fd <= STDERR_FILENO || fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
        return true;
    log_error("cannot use descriptor %d: %s", fd, strerror(errno));
    return false;
}

static bool prepare(struct invocation *line)
{
    log_set_debug(line->debug);
    if (!log_set_file(line->debug_file)) {
        log_error("cannot write %s: %s", line->debug_file, strerror(errno));
        return false;
    }
    if (line->debug_format && !log_set_format(line->debug_format)) {
        log_error("--debug-format takes timestamp, all or none, not %s", line->debug_format);
        return false;
    }
    if (line->new_session)
        setsid();
    line->server.stdio_is_link = line->fd < 0 && line->address.transport == RSP_STDIO;
    line->server.once |= !listens(line);
    return keep_to_ourselves(line->fd) && keep_to_ourselves(line->port_fd);
}

bool service_run(struct invocation *line, struct target *given)
{
    if (!prepare(line))
        return false;
    struct server server;
    if (!server_init(&server, &line->server, given)) {
        log_error("cannot start: %s", strerror(errno));
        return false;
    }
    server.tracer->may_split = !given;
    server.tracer->reads_terminal =
        line->server.stdio_is_link ? isatty(STDIN_FILENO) : line->address.transport == RSP_SERIAL || isatty(line->fd);
    bool served = serve(&server, line);
    server.tracer->exit_status = !served;
    server_finish(&server);
    return served;
}
